//! The policy and the rules, as tables of what is asked and what is decided.

use clat_protocol::{Mode, Rule, Tier};
use clat_storage::StorageRoot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const POLICIES: [Policy; 4] = [
    Policy::AlwaysAsk,
    Policy::Mode(Mode::ReadOnly),
    Policy::Mode(Mode::ProjectWrite),
    Policy::Mode(Mode::FullAccess),
];

pub(crate) struct Project {
    pub(crate) fence: Fence,
    _folder: tempfile::TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [project, home] =
            ["project", "home"].map(|name| folder.path().canonicalize().unwrap().join(name));
        for folder in [&project, &home] {
            std::fs::create_dir(folder).unwrap();
        }
        let root = StorageRoot::inspect(&home.join(".clat")).unwrap();
        let secrets = Secrets::new(&project, Some(&home), &root, "").unwrap();
        Self { fence: Fence::new(&project, &root, Some(&home), secrets), _folder: folder }
    }

    pub(crate) fn place(&self, path: &str) -> Place {
        self.fence.resolve(path).unwrap()
    }

    pub(crate) fn write(&self, path: &str) -> Intent {
        let place = self.place(path);
        Intent::Commit(vec![Change {
            place,
            moved_from: None,
            before: None,
            after: Some(Vec::new()),
            mode: None,
        }])
    }

    pub(crate) fn command(&self, script: &str) -> Command {
        Command::plain(script.into(), self.place("."), SandboxChoice::Auto, Tier::Namespaces)
    }

    pub(crate) fn judge(&self, intent: Intent, policy: Policy, rules: &[Rule]) -> Verdict {
        judge(&[intent], policy, &self.fence, &Rules::new(rules.into(), &self.fence))
    }

    fn is_covered(&self, script: &str, rules: &[Rule]) -> bool {
        self.judge(Intent::Run(self.command(script)), Policy::AlwaysAsk, rules)
            == Verdict::AllowByRule
    }
}

fn rule(command: &str, exact: bool) -> Rule {
    Rule { project: "*".into(), command: Some(command.into()), exact, ..Rule::default() }
}

#[test]
fn each_policy_allows_asks_or_refuses() {
    let project = Project::new();
    let run = |command| Intent::Run(command);
    let plain = || project.command("true");
    let connect = |is_private| Intent::Connect {
        connection: Connection { host: "example.com".into(), port: 443, is_private },
        script: "curl".into(),
    };
    // With no mode, in Read Only, in Project Write and in Full Access.
    let cases = [
        (Intent::Read(project.place("a")), "allow allow allow allow"),
        (Intent::Read(project.place(".env")), "person person person allow"),
        (Intent::Read(project.place("~/diary")), "ask ask ask allow"),
        (Intent::Read(project.place("~/.clat/credentials.json")), "refuse refuse refuse refuse"),
        (project.write("a"), "ask ask allow allow"),
        (project.write(".envrc"), "person person person allow"),
        (project.write("~/a"), "refuse refuse refuse allow"),
        (run(plain()), "ask allow allow allow"),
        (connect(false), "person person person allow"),
        (connect(true), "person person person person"),
        (run(Command { network: true, ..plain() }), "ask ask ask allow"),
        (run(Command { tier: Tier::None, ..plain() }), "ask ask ask allow"),
        (run(Command { sandbox: SandboxChoice::Off, ..plain() }), "refuse refuse refuse allow"),
        (run(Command { variables: vec!["TOKEN".into()], ..plain() }), "person person person allow"),
        (run(project.command("git reset --hard")), "ask ask ask allow"),
        (run(project.command("git --work-tree . reset --hard")), "ask ask ask allow"),
        (run(project.command("bash -euo pipefail -c 'git reset --hard'")), "ask ask ask allow"),
        (Intent::Program("make".into()), "person person person person"),
    ];
    for (intent, expected) in cases {
        let verdicts = POLICIES.map(|policy| match project.judge(intent.clone(), policy, &[]) {
            Verdict::Allow | Verdict::AllowByRule => "allow",
            Verdict::Ask(question) if question.needs_person => "person",
            Verdict::Ask(_) => "ask",
            Verdict::Refuse(_) => "refuse",
        });
        assert_eq!(verdicts.join(" "), expected, "{intent:?}");
    }
}

#[test]
fn a_rule_covers_its_prefix_and_nothing_smuggled_in_beside_it() {
    let (project, rules) = (Project::new(), [rule("true test", false), rule("cat", true)]);
    let covered = [
        "true test",
        "cd src && true test | tail -n 3",
        "true test --all 'a; b' \"c d\"",
        "'true' te\"st\" 2>&1 | cat",
        "true test >/dev/null && true test\ntrue test",
    ];
    let smuggled = [
        "true testing",
        "true",
        "cd /tmp && true test",
        "true test | head x",
        "head -1",
        "true test; touch x",
        "true test && touch x",
        "true test\ntouch x",
        "true test | cat x",
        "true test & touch x",
        "true test $(touch x)",
        "true test \"`touch x`\"",
        "true test <(touch x)",
        "true test ${A:=b}",
        "true test > x",
        "true test >/dev/null x >x",
        "true test <<E\n$(touch x)\nE",
        "PATH=. true test",
        "true test \\\n; touch x",
        "true test #\r\ntouch x",
        "true() { touch x; }; true test",
        "(true test)",
        "true test '",
    ];
    for (scripts, expected) in [(&covered[..], true), (&smuggled[..], false)] {
        for script in scripts {
            assert_eq!(project.is_covered(script, &rules), expected, "{script:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_proposed_rules_cover_their_script_and_no_further_command(
        script in r"(cargo|npm run|ls|python3)( ([a-z-]{1,5}|'[a-z; ]{0,4}')){0,3}( && make [a-z]{1,4})?",
        separator in r"; |\n| && | \|\| | \| | & ",
    ) {
        let project = Project::new();
        let verdict = project.judge(Intent::Run(project.command(&script)), Policy::AlwaysAsk, &[]);
        let Verdict::Ask(Question { proposed, .. }) = verdict else { panic!("{verdict:?}") };
        prop_assert!(project.is_covered(&script, &proposed), "{:?}", proposed);
        let longer = format!("{script}{separator}touch x");
        prop_assert!(!project.is_covered(&longer, &proposed));
    }
}
