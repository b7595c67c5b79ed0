//! Everyday git, beside the changes to a repository that need a person.

use super::*;

/// A clone of `../origin.git`, which has a branch `main`.
fn cloned(scenario: Scenario) -> Scenario {
    let scenario = with_rule(scenario, "partial_sandbox = true").file("a", "one\n").committed();
    scenario
        .sh("git config --global protocol.file.allow always; git clone -q --bare . ../origin.git
         git remote add origin ../origin.git; git fetch -q");
    scenario
}

#[track_caller]
fn work<const N: usize>(scenario: &Scenario, commands: [&str; N]) -> [String; N] {
    run_with(scenario, &PROJECT_WRITE, commands.map(Value::from))
}

#[test]
fn tracking_remotes_and_a_push_need_no_question() {
    for scenario in both_tiers().map(cloned) {
        let rule = format!("folder = {:?}", scenario.path("../origin.git"));
        let scenario = with_rule(scenario, &rule).file("release", "git push -qu origin topic");
        let results = work(
            &scenario,
            [
                "git switch -qc t origin/main && git switch -qc topic && git branch -qd t",
                "git commit -q --allow-empty -m Two && sh release",
                "git remote add fork https://example.invalid/a.git && git remote rename fork other",
                "git branch -m topic feature && git config user.name Zoë",
            ],
        );
        assert_eq!(results, ["[Exit code 0; no output]"; 4]);
        let config = scenario.sh("git config --local --list");
        for line in ["branch.feature.merge=refs/heads/topic", "remote.other.url=", "user.name=Zoë"]
        {
            assert_contains(&config, line);
        }
        assert_lacks(config, "branch.t.");
        assert_eq!(scenario.sh("git -C ../origin.git log --format=%s -1 topic"), "Two\n");
    }
}

#[test]
fn a_key_that_runs_a_program_or_redirects_needs_a_person() {
    for scenario in both_tiers().map(cloned) {
        let rule = format!("folder = {:?}", scenario.path("../origin.git"));
        let (scenario, files) =
            (with_rule(scenario, &rule), [".git/config", "../origin.git/config"]);
        let before = files.map(|file| scenario.read(file));
        let results = work(
            &scenario,
            [
                "git config core.fsmonitor ./run",
                "git remote set-url origin https://example.invalid/a.git",
                "git config url.https://example.invalid/.insteadOf https://",
                "git remote remove origin",
                "git remote add x 'ext::sh -c true'",
                "echo '[alias] s = !true' >>.git/config",
                "git -C ../origin.git config core.hooksPath ..",
            ],
        );
        results.iter().for_each(|result| assert_contains(result, "config\"]"));
        assert_eq!(files.map(|file| scenario.read(file)), before);
        work(&scenario, ["touch ../origin.git/hooks/update"]);
        assert!(!scenario.has("../origin.git/hooks/update") && !scenario.has(".git/config.lock"));
    }
}

#[test]
fn a_push_to_a_closed_folder_names_it_and_works_once_that_is_granted() {
    let scenario = cloned(scenario());
    scenario.sh("git init -q --bare ~/backup.git; git remote add backup ~/backup.git");
    let push = "git push -q backup main";
    let calls = [json!(push), json!({ "command": push, "paths": ["../home/backup.git"] })];
    let [refused, pushed] = run_with(&scenario, &["--yes"], calls);
    assert_contains(refused, &format!(" paths=[{:?}]", scenario.path("../home/backup.git")));
    assert_contains(pushed, SUCCESS);
}

#[test]
fn submodules_are_added_and_committed_in() {
    for scenario in namespace_tier().map(cloned) {
        let commit = "echo b >b && git add b && git commit -qm Inside && git log --format=%s -1";
        let [added] = work(&scenario, ["git submodule -q add \"$PWD/../origin.git\" sub"]);
        assert_contains(&added, SUCCESS);
        assert_lacks(added, "[sandbox");
        let flags = ["--mode", "workspace-write", "-C", "sub"];
        let commands = [commit, "touch ../.git/modules/sub/hooks/x", "touch ../.git/x"];
        let [committed, refused @ ..] = run_with(&scenario, &flags, commands.map(Value::from));
        assert_contains(committed, "Inside\n[Exit code 0]");
        refused.iter().for_each(|result| assert_lacks(result, SUCCESS));
    }
}

#[test]
fn a_new_clone_keeps_a_configuration_that_only_says_how_submodules_are_updated() {
    for scenario in namespace_tier().map(cloned) {
        let clone = "git clone -q -c submodule.a.update=none \"$PWD/../origin.git\" inner";
        let [cloned] = work(&scenario, [clone]);
        assert_lacks(cloned, "[sandbox");
        assert!(scenario.has("inner/.git/config"));
    }
}

#[test]
fn a_worktree_is_removed_whole_or_not_at_all() {
    for scenario in namespace_tier() {
        let scenario =
            cloned(scenario.file(".vscode/tasks.json", "{}").file(".gitignore", "inner\n"));
        scenario.sh("git worktree add -q ../home/outer");
        let [added, pointer, _, removed, collected, outer] = run(
            &scenario,
            [
                "git worktree add -q inner",
                "echo 'gitdir: x' >inner/.git",
                "false && git worktree remove inner; echo ../x >.git/worktrees/inner/commondir",
                "for it in inner; do git worktree remove --force $it; done && git branch -qd inner",
                "git worktree prune && git gc -q",
                "git worktree remove --force ~/outer",
            ],
        );
        assert_contains(added, SUCCESS);
        assert_eq!(collected, "[Exit code 0; no output]");
        assert_lacks(pointer + &outer, SUCCESS);
        assert_contains(removed, SUCCESS);
        assert!(!scenario.has("inner") && !scenario.has(".git/worktrees/inner"));
        assert_eq!(scenario.sh("git -C ~/outer status --short --branch"), "## outer\n");
    }
}

#[test]
fn a_commit_is_signed_by_gnupg_once_its_folder_is_granted() {
    let scenario = cloned(scenario());
    scenario.sh(
        "gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.invalid>' ed25519",
    );
    let commit = "git commit -qS --allow-empty -m Signed";
    let [refused] = work(&scenario, [commit]);
    let scenario = with_rule(scenario, "command = \"git commit\"\nsecrets = [\"~/.gnupg\"]");
    let [signed] = work(&scenario, [commit]);
    scenario.sh("gpgconf --kill all");
    assert_contains(refused, ".gnupg is a secret");
    assert_contains(signed, SUCCESS);
    assert_contains(scenario.sh("git cat-file commit HEAD"), "BEGIN PGP SIGNATURE");
}

#[test]
fn git_commits_in_a_linked_worktree() {
    let commit = "echo a >a && git add a && git commit -qm Linked && git log --format=%s -1";
    let linked = |scenario: Scenario| {
        let scenario = scenario.committed();
        scenario.sh("git worktree add -q ../linked");
        scenario
    };
    for scenario in namespace_tier().map(linked) {
        let flags = ["--mode", "workspace-write", "-C", "../linked"];
        let [committed, hook, pointer] = run_with(
            &scenario,
            &flags,
            [commit, "touch ../project/.git/hooks/x", "echo >.git"].map(Value::from),
        );
        assert_eq!(committed, "Linked\n[Exit code 0]\n\n[Changed a (new).]");
        assert_lacks(hook + &pointer, SUCCESS);
    }
    // Landlock alone could not guard the hooks there, so it names the folder to ask for.
    for scenario in landlock_tier().map(linked) {
        let [result] = run_with(&scenario, &["--yes", "-C", "../linked"], [commit.into()]);
        assert_contains(result, "project/.git is read-only");
    }
}

#[test]
fn a_forged_git_pointer_opens_no_other_repository() {
    let scenario = scenario().committed();
    scenario.sh("mv .git ../other.git; echo 'gitdir: ../other.git' >.git");
    assert_lacks(&run(&scenario, ["touch ../other.git/x"])[0], SUCCESS);
}
