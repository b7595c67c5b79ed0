//! Folders, bundles and signatures.

use clat_testkit::{Scenario, Script, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{assert_refused, flip_last_byte, keygen, sha256, sign};
use crate::scenario;
use crate::workflows::from_windows;

/// A bundle with files that each hold `x`, changed as `adjust` says.
fn forged(
    scenario: &Scenario,
    paths: &[&str],
    adjust: impl FnOnce(&mut Value),
) -> clat_testkit::Outcome {
    let file =
        |path| json!({ "path": path, "bytes": 1, "sha256": sha256(b"x"), "executable": false });
    let mut header =
        json!({ "schemaVersion": 1, "files": paths.iter().map(file).collect::<Value>() });
    adjust(&mut header);
    let header = header.to_string();
    let length = u32::try_from(header.len()).unwrap().to_be_bytes();
    scenario.write(
        "../forged.clatpkg",
        [b"CLATPKG1", &length[..], header.as_bytes(), &b"x".repeat(paths.len())].concat(),
    );
    scenario.plugin("install ../forged.clatpkg -y")
}

#[test]
fn the_same_files_give_the_same_bundle_and_signature_wherever_and_whenever() {
    let scenario = scenario();
    sign(&scenario, &scenario.program("p", "1.0.0", json!({})), "author");
    scenario.plugin("pack ../p --output ../p/first.clatpkg").succeeded();
    scenario.sh("cp -R ../p ../q && chmod -R g+w ../q && touch -t 200101010000 ../q/bin/server");
    scenario.plugin("pack ../q").succeeded();
    scenario.sh("cmp ../p/first.clatpkg p-1.0.0.clatpkg");

    let inspection = scenario.plugin("inspect p-1.0.0.clatpkg --json").json();
    assert_eq!([&inspection["origin"], &inspection["publisher"]], ["publisher/verified", "acme"]);
    assert!(!scenario.has("../storage"));
    scenario.install("p-1.0.0.clatpkg");
    assert_eq!(scenario.call("mcp_p_grow", json!({})), "grow was called");
}

#[test]
fn a_changed_byte_is_refused_in_a_bundle_and_in_a_signed_folder() {
    let scenario = scenario();
    sign(&scenario, &scenario.program("p", "1.0.0", json!({})), "author");
    scenario.plugin("pack ../p --output ../p.clatpkg").succeeded();
    flip_last_byte(&scenario.path("../p.clatpkg"));
    assert_refused(
        scenario.plugin("install ../p.clatpkg -y"),
        "clat-plugin.publisher.json does not match its SHA-256",
    );

    for change in [
        "echo >> bin/server",
        "touch extra",
        "chmod +x clat-plugin.json",
        "sed -i.x s/acme/evil/ *publisher.json; rm *.x",
    ] {
        scenario.sh(&format!("rm -rf ../q; cp -R ../p ../q; cd ../q; {change}"));
        assert_refused(scenario.plugin("install ../q -y"), "its signature does not match");
    }
    scenario.sh("rm ../p/clat-plugin.minisig");
    assert_refused(scenario.plugin("install ../p -y"), "it has no clat-plugin.minisig");
}

#[test]
fn a_bad_path_or_size_in_a_bundle_is_refused_by_name() {
    let scenario = scenario();
    let outside = scenario.path("../outside");
    for path in [
        "../outside",
        outside.to_str().unwrap(),
        "a/../../outside",
        "a\\b",
        "a//b",
        "./a",
        "",
        "a\u{1b}[2J",
    ] {
        assert_refused(
            forged(&scenario, &[path], |_| {}),
            &format!("{path:?} is not a plain path"),
        );
    }
    assert_refused(forged(&scenario, &["a", "a"], |_| {}), "a is listed twice");
    assert_refused(forged(&scenario, &["a", "a/b"], |_| {}), "cannot create the folder");
    assert_refused(forged(&scenario, &[&["d"; 33].join("/")], |_| {}), "deeper than the limit");
    assert_refused(
        forged(&scenario, &["a"], |header| header["files"][0]["bytes"] = u64::MAX.into()),
        "over the limit of 256 MiB",
    );
    assert_refused(
        forged(&scenario, &["a"], |header| header["files"][0]["bytes"] = 2.into()),
        "a is cut short",
    );
    assert_refused(
        forged(&scenario, &["a", "b"], |header| _ = header["files"].as_array_mut().unwrap().pop()),
        "bytes after its last file",
    );
    assert_refused(
        forged(&scenario, &["a"], |header| header["files"][0]["link"] = "b".into()),
        "unknown field `link`",
    );
    assert!(!outside.exists() && !scenario.has("../storage"));
}

#[test]
fn a_link_or_a_secret_key_is_never_packed() {
    let scenario = scenario();
    let folder = scenario.program("p", "1.0.0", json!({}));
    scenario.plugin("keygen --output ../p/mine.key").succeeded();
    assert_refused(scenario.plugin("keygen --output ../p/mine.key"), "is there already");
    assert_refused(scenario.plugin("pack ../p"), "mine.key is a secret key");
    scenario.sh("rm ../p/mine.*; ln -s /etc/passwd ../p/data");
    assert_refused(scenario.plugin(&format!("pack {folder}")), "data is a link");
}

#[test]
fn a_workspace_members_build_is_found_and_is_stale_only_by_its_own_sources() {
    let build = "../target/wasm32-unknown-unknown/release/p.wasm";
    let scenario = scenario();
    scenario.program(
        "p",
        "1.0.0",
        json!({ "runtime": { "kind": "wasm-component", "entry": "./p.wasm" } }),
    );
    for file in ["../Cargo.toml", "../src/lib.rs", "../p/Cargo.toml", "../p/src/lib.rs", build] {
        scenario.write(file, "");
    }
    keygen(&scenario, "author");
    let warnings =
        || scenario.plugin("sign ../p --publisher acme --key ../author.key").succeeded().stderr;
    scenario.sh(&format!("touch -t 200101010000 {build}"));
    assert_contains(warnings(), "Its sources have changed");
    scenario.sh("touch -t 200001010000 ../p/src/lib.rs");
    assert_lacks(warnings(), "Its sources have changed");
}

#[test]
fn a_key_with_a_password_needs_it() {
    let scenario = scenario();
    scenario.program("p", "1.0.0", json!({}));
    let with = |password, words: &[&str]| {
        scenario
            .clat(Script::new())
            .env("CLAT_KEY_PASSWORD", password)
            .args(["plugin"])
            .args(words)
            .run()
    };
    with("right", &["keygen"]).succeeded();
    assert_refused(scenario.plugin("sign ../p --publisher acme"), "put it in CLAT_KEY_PASSWORD");
    with("right", &["sign", "../p", "--publisher", "acme"]).succeeded();
}

#[test]
fn a_manifests_mistake_is_named() {
    let scenario = scenario();
    for (fields, why) in [
        (json!({ "manifestVersion": 2, "future": 1 }), "manifestVersion 2, and this CLAT reads 1"),
        (json!({ "id": "../up" }), "\"../up\" is not an id"),
        (json!({ "capabilities": { "root": true } }), "unknown field `root`"),
        (
            json!({ "capabilities": { "hooks": true } }),
            "mcp-stdio cannot have the capability hooks",
        ),
        (json!({ "prompts": [{ "name": "n", "system": "s" }] }), r#"takes "prompts": true"#),
        (json!({ "dependencies": { "d": "newest" } }), "is not a range"),
        (json!({ "compatibility": { "minClat": "99.0.0" } }), "needs CLAT 99.0.0 or later"),
        (
            json!({ "runtime": { "kind": "mcp-stdio", "entry": "/bin/sh" } }),
            "is not among its files",
        ),
        (
            json!({ "runtime": { "kind": "mcp-stdio", "entry": "bin/server", "sha256": "00" } }),
            "its manifest says 00",
        ),
        (
            json!({ "runtime": { "kind": "wasm-component", "entry": "bin/server" } }),
            "it is not WebAssembly",
        ),
        (json!({ "configSchema": { "$ref": "file:///etc/passwd" } }), "is not a JSON Schema"),
    ] {
        assert_refused(
            scenario.plugin(&format!("install {} -y", scenario.program("p", "1.0.0", fields))),
            why,
        );
    }
    let manifest = format!("{}/clat-plugin.json", scenario.program("p", "1.0.0", json!({})));
    scenario.write(&manifest, from_windows(&format!("{:#}", scenario.json(&manifest))));
    assert_contains(
        scenario.plugin("inspect ../p").succeeded().stdout,
        "p 1.0.0 (local/unverified)",
    );
}
