//! The routes file, and the proxy's settings.

use super::*;

#[test]
fn a_mistake_in_the_routes_file_names_its_line() {
    let sandbox = Sandbox::new();
    let arm = "[[routes.chat]]\nurl = 'http://127.0.0.1:0/v1'\nmodel = 'm'\n";
    let with = |line: &str| format!("{arm}{line}\n");
    let url = |url: &str| arm.replace("http://127.0.0.1:0/v1", url);
    for (routes, line, words) in [
        (String::new(), 1, "no route"),
        (with("api_key = 'hunter2'"), 4, "unknown field `api_key`"),
        (with("api_key_env = 'hunter2"), 4, "string"),
        (with("api_key_env = 'sk-hunter2'"), 4, "not the key"),
        (with("api_key_env = 'UNSET_KEY'"), 4, "UNSET_KEY is not set"),
        (with("api_key_env = 'SPACED_KEY'"), 4, "SPACED_KEY must be"),
        (with("weight = -1"), 4, "`weight`"),
        (with("weight = nan"), 4, "`weight`"),
        (with("weight = 'heavy'"), 4, "invalid type"),
        (with("timeout_s = 0"), 4, "`timeout_s`"),
        (with("name = ''"), 4, "`name`"),
        (with("usd_per_million = { input = 1 }"), 4, "missing field `output`"),
        (with("usd_per_million = { input = 1, output = -1 }"), 4, "price"),
        (with("usd_per_million = { input = 1, output = 1, cached = 1 }"), 4, "cached_input"),
        (with("\n[[routes.chat]]\nmodel = 'n'"), 5, "missing field `url`"),
        (with(arm), 6, "already has an arm \"m\""),
        (with("[routes]\nempty = []"), 5, "from 1 to 256 arms"),
        (arm.replace("[[routes.chat]]", "\n[routes.chat]"), 2, "[[routes.chat]]"),
        (arm.replace("routes", "route"), 1, "unknown field `route`"),
        (url("127.0.0.1:0/v1"), 2, "`url`"),
        (url("http://user:hunter2@127.0.0.1:0"), 2, "`url`"),
        (url("http://127.0.0.1:99999"), 2, "`url`"),
        (url("http://127.0.0.1:0/v1/chat/completions"), 2, "leave out"),
    ] {
        let (code, output) = run(proxy_command(&sandbox, &routes).env("SPACED_KEY", "hunter2 hunter2"));
        assert!(
            code == Some(2) && output.contains(&format!("routes.toml, line {line}: ")),
            "{routes}{output}"
        );
        assert!(output.contains(words) && !output.contains("hunter2"), "{routes}{output}");
    }
    let (code, output) = run(&mut sandbox.command(&["proxy", "missing.toml"]));
    assert!(code == Some(2) && output.contains("cannot read missing.toml"), "{output}");
}

#[test]
fn a_bad_setting_of_the_proxy_or_of_its_learner_is_named() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::start());
    for (variable, value) in [
        ("GATEWAY_LISTEN", "0.0.0.0:0"),
        ("GATEWAY_LEARNER_URL", "nowhere"),
        ("GATEWAY_ENVELOPE_SECRET", "short"),
        ("GATEWAY_QUEUE_CAPACITY", "0"),
        ("GATEWAY_IDLE_TIMEOUT_S", "0"),
        ("BANDIT_LISTEN", "0.0.0.0:0"),
        ("BANDIT_COST_WEIGHT", "2"),
        ("BANDIT_HISTORY_WINDOW_S", "1"),
    ] {
        let (code, output) = run(proxy_command(&sandbox, &routes(&upstream, &upstream)).env(variable, value));
        assert!(code == Some(2) && output.contains(variable), "{variable}: {code:?} {output}");
    }
}

#[test]
fn the_example_and_the_manuals_routes_are_served_as_models() {
    let (sandbox, (_, certificate)) = (Sandbox::new(), crate::gateway::front::Front::secure());
    std::fs::write(sandbox.path("roots.pem"), certificate).unwrap();
    let manual = include_str!("../../docs/proxy.md").split("```toml").nth(1).unwrap();
    for routes in [include_str!("../../examples/routes.toml"), manual.split("```").next().unwrap()] {
        let mut command = proxy_command(&sandbox, routes);
        command.envs([("OPENAI_API_KEY", "a"), ("GROQ_API_KEY", "b"), ("SSL_CERT_FILE", "roots.pem")]);
        let models = Process::start(&mut command).get("/v1/models").ok();
        assert_eq!((&models["object"], &models["data"][0]["id"]), (&json!("list"), &json!("chat")));
    }
}

#[test]
fn a_key_takes_the_nearest_route_that_it_is_under() {
    let (sandbox, upstream) = (Sandbox::new(), Upstream::start());
    let route = |name| format!("[[routes.'{name}']]\nurl = '{}'\nmodel = '{name}'\n", upstream.url);
    let proxy = Process::start(&mut proxy_command(&sandbox, &["chat", "chat/code"].map(route).concat()));
    for (key, route) in [("chat/code/rust", "chat/code"), ("chat/code", "chat/code"), ("chat/coder", "chat")]
    {
        assert_eq!(label(&proxy.post(CHAT, &question_with(false, "model", key.into())), "arm"), route);
    }
}
