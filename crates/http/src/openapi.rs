//! Puts a server's operations, and the schemas of their wire types, into an OpenAPI document.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use pointsman_protocol::{Access, CommonCall, Endpoint, Method, Reason, Refusal};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::{Ref, RefOr, Schema};

use crate::Reply;

/// What the server itself may answer on any path that needs a token.
const GUARDED: [Reason; 3] = [Reason::Unauthorized, Reason::Forbidden, Reason::Overloaded];

/// A finished document.
pub struct Description(Bytes);

impl Description {
    /// Describes these operations, and those that every server has.
    pub fn new(title: &str, summary: &str, operations: impl IntoIterator<Item = Operation>) -> Self {
        let status =
            json!({"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]});
        let common = CommonCall::ALL.iter().map(|&call| {
            let operation = Operation::of(call.endpoint());
            match call {
                CommonCall::Alive => operation.responds(200, "application/json", status.clone()),
                CommonCall::Ready => operation
                    .responds(200, "application/json", status.clone())
                    .refuses(&[Reason::StoreUnavailable, Reason::Overloaded]),
                CommonCall::Metrics => operation.responds(200, "text/plain", json!({"type": "string"})),
                CommonCall::Description => {
                    operation.responds(200, "application/json", json!({"type": "object"}))
                }
            }
        });
        let (mut paths, mut schemas) = (json!({}), BTreeMap::new());
        for operation in operations.into_iter().chain(common).map(Operation::with_refusals) {
            paths[operation.path][operation.method] = operation.json;
            schemas.extend(operation.schemas.into_iter().map(|(name, schema)| (name, as_sent(schema))));
        }
        let document = json!({
            "openapi": "3.1.0",
            "info": {"title": title, "description": summary, "version": env!("CARGO_PKG_VERSION")},
            // The second choice is for a server that has no token set.
            "security": [{"token": []}, {}],
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        });
        Self(format!("{document:#}").into())
    }

    /// The answer to `GET /openapi.json`.
    pub fn reply(&self) -> Reply {
        Reply::rendered_json([self.0.clone(), Bytes::new()])
    }
}

/// Marks fields with a serde default as required. The default is only for reading other releases; this server
/// always sends the field.
fn as_sent(mut schema: RefOr<Schema>) -> RefOr<Schema> {
    if let RefOr::T(Schema::Object(object)) = &mut schema {
        for (name, property) in &mut object.properties {
            let default = match property {
                RefOr::T(Schema::Object(property)) => property.default.take(),
                RefOr::Ref(property) => property.default.take(),
                _ => None,
            };
            object.required.extend(default.map(|_| name.clone()));
        }
    }
    schema
}

/// One method on one path.
pub struct Operation {
    method: &'static str,
    path: &'static str,
    json: Value,
    refusals: BTreeMap<u16, BTreeSet<Reason>>,
    schemas: Vec<(String, RefOr<Schema>)>,
}

impl Operation {
    pub fn of(Endpoint { method, path, access, operation, summary }: Endpoint) -> Self {
        let method = if method == Method::Get { "get" } else { "post" };
        let mut json = json!({"operationId": operation, "summary": summary});
        match access {
            Access::NoToken => json["security"] = json!([]),
            Access::Admin => json["description"] = "It needs the admin token.".into(),
            Access::Api => {}
        }
        let operation = Self { method, path, json, refusals: BTreeMap::new(), schemas: Vec::new() };
        operation.refuses(if access == Access::NoToken { &[] } else { &GUARDED })
    }

    pub fn reads<Body: ToSchema>(mut self) -> Self {
        let schema = self.refer::<Body>();
        self.json["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": schema}}});
        self.refusals.entry(400).or_default().insert(Reason::Invalid);
        self.refuses(&[Reason::TooLarge, Reason::Invalid])
    }

    pub fn takes(mut self, parameter: Value) -> Self {
        let earlier = self.json["parameters"].as_array().cloned().unwrap_or_default();
        self.json["parameters"] = earlier.into_iter().chain([parameter]).collect();
        self
    }

    pub fn answers<Body: ToSchema>(mut self, status: u16) -> Self {
        let schema = self.refer::<Body>();
        self.responds(status, "application/json", schema)
    }

    pub fn refuses(mut self, reasons: &[Reason]) -> Self {
        for &reason in reasons {
            self.refusals.entry(reason.status()).or_default().insert(reason);
        }
        self
    }

    fn responds(mut self, status: u16, content_type: &str, schema: Value) -> Self {
        let description = if status == 202 { "Queued." } else { "Done." };
        self.json["responses"][status.to_string()] =
            json!({"description": description, "content": {content_type: {"schema": schema}}});
        self
    }

    fn with_refusals(mut self) -> Self {
        let refusal = self.refer::<Refusal>();
        for (status, reasons) in &self.refusals {
            let names: Vec<_> = reasons.iter().map(|reason| reason.as_str()).collect();
            let schema =
                json!({"allOf": [refusal, {"type": "object", "properties": {"reason": {"enum": names}}}]});
            let response = &mut self.json["responses"][status.to_string()];
            response["description"] = format!("Refused: `{}`.", names.join("`, `")).into();
            response["content"]["application/problem+json"]["schema"] = schema;
            if reasons.iter().any(|reason| reason.is_transient()) {
                response["headers"]["Retry-After"] = json!({"description": "Seconds to wait, if a retry can help.", "schema": {"type": "integer"}});
            }
        }
        self
    }

    fn refer<T: ToSchema>(&mut self) -> Value {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        json!(Ref::from_schema_name(T::name()))
    }
}
