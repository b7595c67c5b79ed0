//! A market on loopback, made by the publishing commands.

use std::ops::Deref;

use clat_testkit::{Scenario, Script, Site, assert_contains, assert_lacks};
use serde_json::{Value, json};

use super::{assert_refused, flip_last_byte, keygen, minisign, sign};
use crate::scenario;

const INDEX: &str = "../site/index.json";

struct Market(Scenario, Site);

impl Deref for Market {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.0
    }
}

impl Market {
    fn open() -> Self {
        let scenario = scenario();
        keygen(&scenario, "root");
        scenario.plugin("market init ../site --id town --key ../root.key").succeeded();
        let site = Site::serve(scenario.path("../site"));
        scenario.plugin(&format!("market add {} --key ../root.pub", site.url)).succeeded();
        Self(scenario, site)
    }

    #[track_caller]
    fn publish(&self, id: &str, version: &str, dependencies: Value) {
        sign(self, &self.program(id, version, json!({ "dependencies": dependencies })), "author");
        self.plugin(&format!("market publish ../site ../{id} --key ../root.key")).succeeded();
    }

    /// As an operator would, but with whatever dates.
    fn edit(&self, change: impl FnOnce(&mut Value)) {
        self.edit_json(INDEX, change);
        let heading = &self.json(INDEX)["market"];
        let comment = format!(
            "clat-market {} {}",
            heading["id"].as_str().unwrap(),
            heading["generatedAtUnix"]
        );
        self.write(
            "../site/index.json.minisig",
            minisign(self, "root", self.read(INDEX).as_bytes(), &comment),
        );
    }

    fn versions<const N: usize>(&self, ids: [&str; N]) -> [Value; N] {
        ids.map(|id| self.listed(id)["version"].clone())
    }
}

#[test]
fn a_plugin_is_found_installed_with_what_it_needs_updated_and_rolled_back() {
    let market = Market::open();
    ["1.0.0", "1.4.0", "2.0.0"]
        .into_iter()
        .for_each(|version| market.publish("base", version, json!({})));
    market.publish("app", "1.0.0", json!({ "base": "^1" }));
    assert_eq!(market.plugin("market search APP tests --json").json()[0]["version"], "1.0.0");
    assert_contains(market.plugin("market info app").stdout, "Needs      base ^1");

    let install = market.plugin("install app -y").succeeded();
    assert_contains(&install.stdout, "base 1.4.0, by acme, from the market town, may:");
    assert_contains(&install.stderr, "Downloading base 1.4.0");
    assert_eq!(market.call("mcp_app_grow", json!({})), "grow was called");

    market.publish("app", "1.1.0-beta", json!({}));
    assert_contains(
        market.plugin("update").succeeded().stdout,
        "app 1.0.0 is up to date.\nbase 1.4.0 is up to date.",
    );
    market.publish("app", "2.0.0", json!({ "base": "^2" }));
    market.plugin("market update app").succeeded();
    assert_eq!(market.versions(["app", "base"]), ["2.0.0", "2.0.0"]);
    assert_refused(market.plugin("rollback app"), "app needs base ^1, not 2.0.0");
    market.plugin("market install app --version 1.1.0-beta").succeeded();
    market.plugin("rollback app").succeeded();
    assert_eq!(market.versions(["app"]), ["2.0.0"]);
}

#[test]
fn a_cycle_and_a_conflict_are_named_and_a_way_round_is_found() {
    let market = Market::open();
    market.publish("hen", "1.0.0", json!({ "egg": "*" }));
    market.publish("egg", "1.0.0", json!({ "hen": "*" }));
    assert_refused(
        market.plugin("install hen -y"),
        "a cycle of dependencies: hen needs egg needs hen",
    );

    ["1.0.0", "2.0.0"].into_iter().for_each(|version| market.publish("base", version, json!({})));
    market.publish("left", "1.0.0", json!({ "base": "^1" }));
    market.publish("app", "1.0.0", json!({ "left": "*", "base": "^2" }));
    assert_refused(market.plugin("install app -y"), "left 1.0.0 depends on base 1.0.0");
    market.publish("app", "0.9.0", json!({ "left": "*" }));
    market.install("app");
    assert_eq!(
        market.versions(["app", "base", "hen"]),
        [json!("0.9.0"), json!("1.0.0"), Value::Null]
    );
}

#[test]
fn one_changed_download_stops_the_whole_batch() {
    let market = Market::open();
    market.publish("base", "1.0.0", json!({}));
    market.publish("app", "1.0.0", json!({ "base": "*" }));
    let bundle = market.json(INDEX)["packages"][0]["versions"][0]["artifacts"][0]["url"].take();
    flip_last_byte(&market.path("../site").join(bundle.as_str().unwrap()));
    assert_refused(
        market.plugin("install app -y"),
        "base 1.0.0: its download does not match the SHA-256",
    );
    assert_eq!(market.versions(["app", "base"]), [Value::Null, Value::Null]);
}

#[test]
fn a_changed_index_or_a_wrong_key_is_refused_and_the_cache_does_not_stand_in() {
    let market = Market::open();
    keygen(&market, "other");
    assert_refused(
        market.plugin(&format!("market add {} --key ../other.pub", market.1.url)),
        "was made with another key",
    );
    assert_refused(
        market.plugin("market add http://example.invalid --key ../root.pub"),
        "is not an https:// address",
    );
    assert_refused(
        market.plugin("market publish ../site --key ../other.key"),
        "clients have pinned the key",
    );
    market.edit_json(INDEX, |index| index["market"]["name"] = "Changed".into());
    assert_refused(market.plugin("market list"), "has a signature that does not match");
}

#[test]
fn an_index_that_is_expired_older_or_overlong_is_refused() {
    let market = Market::open();
    market.publish("app", "1.0.0", json!({}));
    market.plugin("market list").succeeded();
    let made = market.json(INDEX)["market"]["generatedAtUnix"].as_i64().unwrap();
    for (from, until, why) in [
        (-900, -600, "expired at"),
        (-1, 900, "older than the one from"),
        (0, 15 * 86_400, "more than 14 days"),
        (9000, 9900, "in the future"),
    ] {
        market.edit(|index| {
            (index["market"]["generatedAtUnix"], index["market"]["expiresAtUnix"]) =
                ((made + from).into(), (made + until).into())
        });
        assert_refused(market.plugin("install app -y"), why);
    }
}

#[test]
fn a_market_moves_to_a_mirror_only_once_that_has_caught_up() {
    let market = Market::open();
    let made = market.json(INDEX)["market"]["generatedAtUnix"].as_i64().unwrap();
    let mirror = Site::serve(market.path("../mirror"));
    let add_mirror = |from: i64| {
        market.edit(|index| {
            index["market"]["generatedAtUnix"] = from.into();
            index["market"]["expiresAtUnix"] = (from + 900).into();
        });
        market.sh("rm -rf ../mirror; cp -R ../site ../mirror");
        market.plugin(&format!("market add {} --key ../root.pub", mirror.url))
    };
    let address = || market.json("../storage/markets.json")["markets"]["town"]["url"].take();
    assert_refused(add_mirror(made - 1), "older than the one from");
    assert_eq!(address(), format!("{}/", market.1.url));
    add_mirror(made).succeeded();
    assert_eq!(address(), format!("{}/", mirror.url));
}

#[test]
fn the_cache_serves_while_the_market_is_down_and_is_checked_like_it() {
    let market = Market::open();
    market.publish("app", "1.0.0", json!({}));
    market.plugin("market list").succeeded();
    market.edit(|index| index["market"]["expiresAtUnix"] = 1.into());
    market.sh("mv ../site ../down");
    let offline = market.plugin("market search app").succeeded();
    assert!(offline.stdout.contains("app") && offline.stderr.contains("Using the index of town"));

    market.sh("cp ../down/index.json* ../storage/market-cache/*/");
    assert_refused(market.plugin("market search app"), "expired at");
    market.sh("for f in ../storage/market-cache/*/index.json; do echo >> $f; done");
    assert_refused(market.plugin("market search app"), "has a signature that does not match");
    market.plugin("market remove town").succeeded();
    assert_refused(market.plugin("install nothing"), "no market of yours has nothing");
}

#[test]
fn a_revoked_version_is_refused_and_reported_and_an_advisory_has_to_be_accepted() {
    let market = Market::open();
    ["1.0.0", "1.1.0"].into_iter().for_each(|version| market.publish("app", version, json!({})));
    market.install("app");
    market.plugin("market audit").succeeded();
    market.plugin("market revoke ../site app 1.1.0 --reason Stolen --key ../root.key").succeeded();
    assert_contains(
        market.plugin("market audit").exited(1).stdout,
        "app 1.1.0: it has been revoked (Stolen)",
    );
    market.plugin("uninstall app").succeeded();
    assert_refused(
        market.plugin("install app --version 1.1.0 -y"),
        "app 1.1.0: it has been revoked (Stolen)",
    );

    let advisory = json!({ "id": "A-1", "package": "app", "affected": "<1.1", "severity": "high", "summary": "Leaks" });
    market.edit(|index| index["vulnerabilities"] = json!([advisory]));
    assert_refused(
        market.plugin("install app -y"),
        "app 1.0.0 has a known vulnerability: A-1 (high): Leaks",
    );
    market.install("app --accept-vulnerabilities");
    assert_eq!(market.plugin("market audit --json").exited(1).stdout.matches("A-1").count(), 1);
}

#[test]
fn what_the_index_says_of_a_publisher_a_key_and_a_version_is_held_to() {
    let market = Market::open();
    market.publish("app", "1.0.0", json!({}));
    let (sound, other_key) =
        (market.json(INDEX), market.read("../root.pub").lines().last().unwrap().to_owned());
    for (pointer, value, why) in [
        ("/publishers/0/status", json!("suspended"), "acme, is suspended"),
        ("/publishers/0/keys/0/status", json!("revoked"), "acme-1 of acme has been revoked"),
        (
            "/publishers/0/keys/0/notBeforeUnix",
            json!(i64::MAX),
            "was not valid when it was published",
        ),
        ("/publishers/0/keys/0/publicKey", json!(other_key), "signed with another key"),
        ("/packages/0/versions/0/yanked", json!(true), "yanked"),
        ("/packages/0/versions/0/capabilities", json!({}), "its manifest says something else"),
        (
            "/packages/0/versions/0/capabilities",
            json!({ "future": true }),
            "a capability that this CLAT lacks",
        ),
        (
            "/packages/0/versions/0/compatibility",
            json!({ "wit": "2.0.0" }),
            "built for clat:plugin@2.0.0",
        ),
        (
            "/packages/0/versions/0/compatibility",
            json!({ "maxClat": "0.0.1" }),
            "needs CLAT 0.0.1 or earlier",
        ),
        ("/packages/0/versions/0/artifacts/0/target", json!("z80-cpm"), "it has no build for"),
        ("/packages/0/versions/0/artifacts/0/bytes", json!(9), "larger than the 9 bytes"),
        (
            "/packages/0/versions/0/artifacts/0/url",
            json!("file:///etc/passwd"),
            "is not an https:// address",
        ),
    ] {
        market.edit(|index| {
            *index = sound.clone();
            *index.pointer_mut(pointer).unwrap() = value;
        });
        assert_refused(market.plugin("install app -y"), why);
    }
    market.edit(|index| {
        (*index, index["publishers"][0]["keys"][0]["status"]) = (sound, "retired".into())
    });
    market.install("app");
}

#[test]
fn nobody_publishes_over_a_version_or_under_anothers_name() {
    let market = Market::open();
    market.publish("app", "1.0.0", json!({}));
    let publish = || market.plugin("market publish ../site ../app --key ../root.key");
    assert_contains(publish().succeeded().stdout, "Already there");
    market.program("app", "1.0.0", json!({ "description": "Changed \u{1b}[2J" }));
    assert_refused(publish(), "is not signed");
    sign(&market, "../app", "author");
    assert_refused(publish(), "a version never changes");
    sign(&market, "../app", "thief");
    assert_refused(publish(), "does not list as an active key");
    assert_lacks(market.plugin("inspect ../app").stdout, "\u{1b}");
}

#[test]
fn a_revocation_that_clat_has_seen_switches_that_version_off_and_says_so() {
    let market = Market::open();
    market.publish("app", "1.0.0", json!({}));
    market.install("app");
    market.plugin("market revoke ../site app 1.0.0 --reason Stolen --key ../root.key").succeeded();
    assert_eq!(market.call("mcp_app_grow", json!({})), "grow was called");

    assert_contains(market.plugin("market search other").stderr, "Stolen");
    let next = market.run(Script::new().done());
    assert_contains(&next.stderr, "revoked (Stolen)");
    assert_lacks(next.last_request().body.to_string(), "mcp_app_grow");
    assert_refused(market.plugin("enable app"), "Stolen");
    market.write("../storage/plugins.json", json!({ "app": { "config": {} } }).to_string());
    assert_contains(market.listed("app")["problem"].to_string(), "revoked (Stolen)");

    market.publish("app", "1.0.1", json!({}));
    market.plugin("update app").succeeded();
    assert_eq!(market.call("mcp_app_grow", json!({})), "grow was called");
    assert_refused(market.plugin("rollback app"), "Stolen");
}
