//! The network by host.

use clat_protocol::{Mode, RunEvent};
use clat_testkit::{Internet, Mounted, Terminal, eventually};

use super::*;

const HELLO: &str = "hello from afar\n[Exit code 0]";
const DENY: Answer = Answer::Deny { feedback: None };

fn get(host: &str) -> String {
    format!("curl -sSL http://{host}/hello")
}

fn around(test: impl AsyncFnOnce(&Internet)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    Internet::around(|internet| runtime.block_on(test(internet)));
}

async fn started(scenario: &Scenario, commands: &[&str]) -> Mounted {
    let clat = scenario.mount(commands.iter().fold(Script::new(), |it, each| it.runs(each)).done());
    clat.start("Go").await;
    clat
}

/// Expects the next question to have `reason` in it, and returns the rules that it offers.
async fn answer(clat: &mut Mounted, reason: &str, answer: Answer) -> Vec<String> {
    let request = clat.approval().await;
    assert_contains(&request.reason, reason);
    clat.answer(&request.id, answer, "test").await.unwrap();
    request.rules.into_iter().filter_map(|rule| rule.connect).collect()
}

#[test]
fn an_allowed_host_is_reached_and_no_second_by_name_address_redirect_or_query() {
    Internet::around(|internet| {
        for scenario in namespace_tier() {
            let scenario = with_rule(scenario, "connect = \"allowed.test\"");
            let [allowed, by_name, refused @ ..] = run(
                &scenario,
                [
                    &get("allowed.test"),
                    &get("second.test"),
                    &get("198.51.100.2"),
                    &get("198.51.100.1"),
                    &get("allowed.test/to/http://second.test"),
                    "getent hosts payload.second.test; curl -sS http://payload.elsewhere.test",
                    "echo payload >/dev/udp/198.51.100.1/53",
                ],
            );
            assert_eq!(allowed, HELLO);
            assert_contains(&by_name, "no connection to second.test:80 was made");
            assert_contains(by_name, "network=true");
            refused.iter().for_each(|result| assert_lacks(result, SUCCESS));
            let heard = internet.take_heard();
            assert_eq!(heard.lines().count(), 2, "{heard}");
            assert_eq!(heard.matches("198.51.100.1:80 GET").count(), 2, "{heard}");

            let entries = scenario.journaled("clat/approval");
            let outcome = |host: &str| {
                let mut own = entries
                    .iter()
                    .filter(|it| it["reason"].to_string().contains(&format!("to {host}:80")));
                own.next_back().unwrap()["outcome"].clone()
            };
            assert_eq!(
                [outcome("allowed.test"), outcome("second.test")],
                ["allowed", "unavailable"]
            );
        }
    });
}

#[test]
fn with_nobody_to_ask_exec_advises_a_rule_for_a_connection() {
    Internet::around(|_| {
        let (scenario, script) = (scenario(), Script::new().runs(&get("allowed.test")).done());
        let stderr = scenario.exec(script).args(PROJECT_WRITE).run().succeeded().stderr;
        assert_contains(&stderr, "A `connect` rule");
        assert_lacks(stderr, "Pass --yes");
    });
}

#[test]
fn a_new_host_asks_while_the_command_waits_with_once_the_session_or_a_rule() {
    around(async |internet| {
        let (scenario, once) = (scenario(), get("allowed.test"));
        let (twice, second) = (format!("{once} >/dev/null; {once}"), get("second.test"));
        let mut clat = started(&scenario, &[&twice, &once, &once, &once, &second, &second]).await;
        assert_eq!(
            answer(&mut clat, "connect to allowed.test:80", Answer::Allow).await,
            ["allowed.test"]
        );
        answer(&mut clat, "allowed.test", DENY).await;
        answer(&mut clat, "allowed.test", Answer::AllowForSession).await;
        answer(&mut clat, "second.test", Answer::AllowAlways).await;
        let mut results: Vec<_> = clat.completion().await.into_iter().map(|it| it.output).collect();
        let denied = results.remove(1);
        assert_contains(&denied, "The user denied");
        assert_lacks(denied, "network=true");
        assert_eq!((results, internet.take_heard().lines().count()), (vec![HELLO.into(); 5], 6));
        let rules = scenario.read("../storage/rules.toml");
        assert_contains(&rules, "connect = \"second.test\"");
        assert_lacks(rules, "allowed.test");
    });
}

#[test]
fn one_answer_covers_an_ecosystems_registries_and_no_timeout_runs_meanwhile() {
    around(async |_| {
        let command =
            format!("{} >/dev/null && {}", get("pypi.org"), get("files.pythonhosted.org"));
        let (scenario, call) = (scenario(), json!({ "command": command, "timeout_seconds": 5 }));
        let mut clat = scenario.mount(Script::new().calls("run_command", call).done());
        clat.start("Go").await;
        let request = clat.approval().await;
        assert_eq!(
            request.reason,
            "connect to pypi.org:80, and to any port of pypi.org and files.pythonhosted.org"
        );
        tokio::time::sleep(std::time::Duration::from_secs(6)).await;
        clat.answer(&request.id, Answer::Allow, "test").await.unwrap();
        assert_eq!(clat.completion().await[0].output, HELLO);
        assert_contains(scenario.journal_text(), "connect to files.pythonhosted.org:80");
    });
}

#[test]
fn a_name_that_leads_to_this_machine_or_a_private_network_needs_its_own_yes() {
    around(async |internet| {
        let scenario = with_rule(scenario(), "connect = \"*.test\"");
        let (private, public) = (get("private.test"), get("a.second.test"));
        let mut clat =
            started(&scenario, &[&get("mine.test"), &private, &private, &private, &public]).await;
        answer(&mut clat, "mine.test:80, which is on this machine", DENY).await;
        answer(&mut clat, "private.test:80, which is on this machine", DENY).await;
        assert_eq!(internet.take_heard(), "");
        assert_eq!(answer(&mut clat, "private", Answer::AllowAlways).await, ["private.test:80"]);
        let results = clat.completion().await;
        assert!(results[2..].iter().all(|result| result.output == HELLO), "{results:?}");
    });
}

#[test]
fn a_lasting_job_goes_on_while_it_asks_and_heeds_a_rule_that_comes_or_goes() {
    around(async |_| {
        let program = "import os, select, socket, time
def attempt(host):
    it = socket.socket(); it.setblocking(False); it.connect_ex((host, 80)); open('unblocked', 'w')
    select.select([], [it], [])
    try: it.send(b'GET /hello HTTP/1.0\\r\\n\\r\\n'); it.setblocking(True); return it.makefile().read()
    except OSError: return 'refused'
while True:
    while not os.path.exists('host'): time.sleep(0.02)
    os.rename('host', 'taken'); open('part', 'w').write(attempt(open('taken').read())); os.rename('part', 'reply')";
        let scenario = scenario().file("job.py", program);
        let call =
            json!({ "cmd": "/usr/bin/python3 job.py", "keep_alive": true, "yield_time_ms": 250 });
        let mut clat = scenario.mount(Script::new().calls("exec_command", call).done());
        clat.start("Go").await;
        answer(&mut clat, "keeps running", Answer::Allow).await;
        clat.completion().await;
        let order = |host: &str| {
            scenario.sh(&format!("rm -f reply unblocked; printf {host} >next; mv next host"))
        };
        let reply = || {
            eventually("it has a reply", || scenario.has("reply"));
            scenario.read("reply")
        };
        for (host, decision, expected) in
            [("allowed.test", Answer::Allow, "afar"), ("second.test", DENY, "refused")]
        {
            order(host);
            eventually("its call returns", || scenario.has("unblocked"));
            answer(&mut clat, host, decision).await;
            assert_contains(reply(), expected);
        }
        for (rules, expected) in
            [("[[rule]]\nproject = \"*\"\nconnect = \"second.test\"", "afar"), ("", "refused")]
        {
            scenario.write("../storage/rules.toml", rules);
            order("second.test");
            assert_contains(reply(), expected);
        }
    });
}

#[test]
fn a_programs_own_timeout_holds_for_a_host_that_never_answers() {
    Internet::around(|_| {
        let scenario = with_rule(scenario(), "connect = \"203.0.113.9\"");
        scenario.sh("PATH=$PATH:/usr/sbin; ip route add default via 198.51.100.1");
        let [result] = run(&scenario, ["curl -sS --connect-timeout 2 203.0.113.9"]);
        assert_contains(result, "Timeout was reached");
    });
}

#[test]
fn a_cancel_takes_the_question_back() {
    around(async |internet| {
        let scenario = scenario();
        let mut clat = started(&scenario, &[&get("allowed.test")]).await;
        clat.approval().await;
        clat.cancel().await;
        assert!(matches!(clat.end().await, RunEvent::RunCancelled { .. }));
        assert_eq!(
            (clat.pending_approvals().await, internet.take_heard()),
            (vec![], String::new())
        );
    });
}

#[test]
fn on_a_terminal_the_first_answer_after_a_withdrawn_question_counts() {
    Internet::around(|_| {
        let (scenario, terminal) = (scenario(), Terminal::open());
        let gives_up =
            format!("{} & until [ -e stop ]; do sleep 0.02; done; kill $!", get("allowed.test"));
        let script = Script::new().runs(&gives_up).runs(&get("second.test")).done();
        let running = scenario.exec(script).args(PROJECT_WRITE).spawn_on(&terminal);
        terminal.wait_for("Allow run_command to connect to allowed.test");
        scenario.write("stop", "");
        terminal.wait_for("Allow run_command to connect to second.test");
        terminal.types("y\n");
        assert_eq!(running.wait().succeeded().results()[1], HELLO);
    });
}

#[test]
fn no_rule_opens_plan_mode_read_only_or_a_tier_without_a_namespace() {
    around(async |internet| {
        let allowing = |scenario| with_rule(scenario, "connect = \"allowed.test\"");
        let (command, scenario) = (get("allowed.test"), allowing(scenario()));
        let mut clat = scenario.mount(Script::new().runs(&command).done().runs(&command).done());
        clat.run_command("/plan").await.unwrap();
        clat.start("Go").await;
        assert_contains(&clat.completion().await[0].output, "the network is closed");
        clat.run_command("/plan off").await.unwrap();
        clat.set_mode(Mode::ReadOnly).await;
        clat.start("Go").await;
        assert!(answer(&mut clat, "allowed.test", DENY).await.is_empty());
        clat.completion().await;
        for scenario in landlock_tier().map(allowing) {
            assert_contains(&run(&scenario, [&command])[0], "the network is closed");
        }
        assert_eq!(internet.take_heard(), "");
    });
}

#[test]
fn the_users_proxy_carries_what_is_allowed_and_is_no_way_around() {
    Internet::around(|internet| {
        let scenario = with_rule(
            with_rule(scenario(), "connect = \"allowed.test\""),
            "connect = \"*.second.test\"",
        );
        let script = Script::new()
            .runs(&get("allowed.test"))
            .runs(&get("allowed.test:8443"))
            .runs(&get("a.second.test"))
            .runs("echo \"($http_proxy)\"; curl -sS -x 10.9.0.1:3128 http://second.test/hello");
        let proxy = "http://me:pass@10.9.0.1:3128";
        let clat = scenario.exec(script.done()).args(PROJECT_WRITE).env("NO_PROXY", ".second.test");
        let results = clat.env("http_proxy", proxy).env("HTTPS_PROXY", proxy).run().results();
        assert_eq!(results[..3], [HELLO; 3]);
        assert_contains(&results[3], "()\ncurl: (7)");
        let heard = internet.take_heard();
        for part in [
            "10.9.0.1:3128 GET http://allowed.test/hello HTTP/1.1 | Host: allowed.test | Proxy-Authorization: Basic bWU6cGFzcw==",
            "10.9.0.1:3128 CONNECT allowed.test:8443",
            "198.51.100.2:80 GET /hello",
        ] {
            assert_contains(&heard, part);
        }
        assert_lacks(heard, "http://second.test");
    });
}
