//! Glance and Keystone.

use super::*;

contract!(glance_guards_its_own_fields_and_leaves_hidden_images_out, |cloud| {
    let (glance, api) = (Service::of(cloud, "image"), cloud.api());
    let id = api.upload_image(&cloud.name("i"), json!({"tags": ["a", "a"]}));
    let path = format!("images/{id}");
    assert_fields(
        &api.get("image", &path),
        json!({"tags": ["a"], "visibility": "shared", "os_hash_algo": "sha512"}),
    );
    let step =
        |op: &str, key: &str, value: Json| json!([{"op": op, "path": format!("/{key}"), "value": value}]);
    for (patch, status, words) in [
        (step("replace", "size", json!(1)), 403, "read-only"),
        (step("replace", "disk_format", json!("qcow2")), 403, "queued"),
        (step("replace", "absent", json!("a")), 409, "does not exist"),
        (step("add", "number", json!(1)), 400, "is not of type"),
        (step("add", "visibility", json!("public")), 403, "not authorized"),
    ] {
        glance.refuses(&format!("PATCH {path}"), patch, status, words);
    }
    api.patch("image", &path, step("add", "protected", json!(true)));
    let refusal = api.request("DELETE", "image", &path, Json::Null).0;
    api.patch("image", &path, step("add", "protected", json!(false)));
    assert_eq!(refusal, 403);
    api.patch("image", &path, step("add", "os_hidden", json!(true)));
    let listed =
        |query: &str| api.get("image", &format!("images?name={}{query}", cloud.name("i")))["images"].take();
    let (ordinary, hidden) = (listed(""), listed("&os_hidden=true"));
    api.delete("image", &path);
    assert_eq!((ordinary, &hidden[0]["id"]), (json!([]), &json!(id)));
    glance.refuses("POST images", json!({"id": id}), 409, "already exists");
});

contract!(keystone_shows_a_secret_once_and_only_to_its_owner, |cloud| {
    let (keystone, api) = (Service::of(cloud, "identity"), cloud.api());
    let (collection, key) =
        (format!("users/{}/application_credentials", api.user_id), "application_credential");
    let (path, made) = keystone.make(&collection, key, json!({"name": cloud.name("c")}));
    assert!(made["secret"].is_string() && api.get("identity", &path)[key].get("secret").is_none());
    for (fields, status, words) in [
        (json!({"name": cloud.name("c")}), 409, "Duplicate entry"),
        (
            json!({"name": cloud.name("d"), "expires_at": "2020-01-01T00:00:00Z"}),
            400,
            "must not be before now",
        ),
        (json!({"name": cloud.name("d"), "roles": [{"name": "admin"}]}), 400, "unassigned role"),
    ] {
        keystone.refuses(&format!("POST {collection}"), json!({key: fields}), status, words);
    }
    let stranger = Service { api: cloud.api_as(Account::Small), name: "identity" };
    stranger.refuses(&format!("GET {path}"), Json::Null, 403, "not authorized");
    let login = json!({"auth": {
        "identity": {"methods": [key], key: {"id": made["id"], "secret": made["secret"]}},
        "scope": {"project": {"id": api.project_id}},
    }});
    keystone.refuses("POST auth/tokens", login, 401, "cannot request a scope");
});
