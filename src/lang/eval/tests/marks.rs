//! Origins become the edges of the graph, so a result has those that it needs and no others.

use super::*;
use crate::lang::Origin;

/// `servers` has three instances, each its own origin, with a known `name` and an unknown `id`.
fn scope() -> TestScope {
    let server = |at: u32| {
        let id = Value::symbol(Type::String, format!("servers[{at}].id"));
        Value::object([("name", format!("s{at}").into()), ("id", id)]).marked(&Marks::origin(Origin(at)))
    };
    TestScope::default()
        .with("servers", Value::tuple((0..3).map(server)))
        .with("later", Value::unknown(Type::Number).marked(&Marks::origin(Origin(9))))
}

#[test]
fn a_result_has_the_origins_of_just_what_decides_it() {
    let cases: &[(&str, &[u32])] = &[
        ("servers[1].id", &[1]),
        ("(servers[*].id)[1]", &[1]),
        ("element(servers[*].id, 4)", &[1]),
        ("length(servers)", &[]),
        ("[for s in servers : s.id][2]", &[2]),
        ("slice(servers, 0, 2)[*].id", &[0, 1]),
        ("concat(servers, servers)[3].id", &[0]),
        ("flatten([servers, [servers]])[4].id", &[1]),
        ("reverse(tolist(servers))[0].id", &[2]),
        ("chunklist(servers[*].id, 2)[1]", &[2]),
        ("setproduct(servers[*].id, [1, 2])[2]", &[1]),
        (r#"formatlist("%s!", servers[*].id)[1]"#, &[1]),
        ("lookup({ for i, s in servers : i => s.id }, 1, servers[0].id)", &[1]),
        ("merge({ a = servers[0] }, { b = servers[1] }).b.id", &[1]),
        (r#"zipmap(["a", "b", "c"], servers).c.id"#, &[2]),
        ("keys({ a = servers[0] })", &[]),
        ("values({ a = servers[0], b = servers[1] })[1].id", &[1]),
        ("true ? servers[0].id : servers[1].id", &[0]),
        ("try(servers[1].id, servers[0].id)", &[1]),
        ("coalesce(servers[1].name, servers[0].name)", &[1]),
        (r#"templatestring("$${s[1].id}!", { s = servers })"#, &[1]),
        ("later > 0 ? servers[0].id : servers[1].id", &[0, 1, 9]),
        ("element(servers, later)", &[0, 1, 2, 9]),
        ("[for x in range(later) : servers[1].id]", &[1, 9]),
        (r#"join(",", servers[*].id)"#, &[0, 1, 2]),
        ("{ for s in servers : s.name => 1 }.s0", &[0, 1, 2]),
    ];
    for (text, expected) in cases {
        let marks = scope().value(text).deep_marks();
        assert_eq!(marks.origins().iter().map(|origin| origin.0).collect::<Vec<_>>(), *expected, "{text}");
    }
}

#[test]
fn an_unknown_that_is_only_moved_keeps_its_name() {
    for text in ["element(servers[*].id, 1)", "tolist(servers[*].id)[1]", "try(servers[1].id, null)"] {
        assert_eq!(scope().value(text).as_symbol(), Some("servers[1].id"), "{text}");
    }
}
