use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::fields::{self, Field, Object};
use crate::schema::Identifier;
use crate::{Name, Refusal};

/// The body of `POST /policy/admin/reset`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// The key to reset.
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// One arm, created if need be; all of the key's if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
    /// The composition that the key takes from now on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub composition: Option<Name>,
    /// What to believe at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Prior)]
    pub prior: Option<Prior>,
}

/// A warm start: as if `alpha` − 1 successes and `beta` − 1 failures had been seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prior {
    /// From 1 to 10,000.
    #[schema(minimum = 1, maximum = 10_000)]
    pub alpha: f64,
    /// From 1 to 10,000.
    #[schema(minimum = 1, maximum = 10_000)]
    pub beta: f64,
}

/// The body of `POST /policy/admin/delete`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The key to delete from.
    #[schema(value_type = Identifier)]
    pub key: Name,
    /// One arm; the whole key if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Identifier)]
    pub arm: Option<Name>,
}

/// The answer to a reset or a delete, once it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AdminDone {
    /// The key.
    pub key: String,
    /// The arms that were reset or deleted.
    pub arms: Vec<String>,
}

impl Reset {
    /// Reads and validates a reset.
    ///
    /// # Errors
    /// `invalid`, with the field named.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [key, arm, composition, prior] =
            Object::parse(body, &["key", "arm", "composition", "prior"])?.strict()?;
        Ok(Self {
            key: key.name()?.into(),
            arm: arm.optional(Field::name)?.map(Name::new),
            composition: composition.optional(Field::name)?.map(Name::new),
            prior: prior.optional(|field| Prior::parse(field, fields::text(body)?))?,
        })
    }
}

impl Prior {
    fn parse(field: &Field, reset_json: &str) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        struct Outer<'a> {
            #[serde(borrow)]
            prior: &'a RawValue,
        }
        let [alpha, beta] = serde_json::from_str::<Outer>(reset_json)
            .ok()
            .and_then(|outer| Object::parse_text(outer.prior.get(), &["alpha", "beta"]).ok())
            .ok_or_else(|| field.expected("an object with `alpha` and `beta`"))?
            .strict()?;
        Ok(Self { alpha: alpha.number(1.0..=10_000.0)?, beta: beta.number(1.0..=10_000.0)? })
    }
}

impl Delete {
    /// Reads and validates a delete.
    ///
    /// # Errors
    /// `invalid`, with the field named.
    pub fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let [key, arm] = Object::parse(body, &["key", "arm"])?.strict()?;
        Ok(Self { key: key.name()?.into(), arm: arm.optional(Field::name)?.map(Name::new) })
    }
}
