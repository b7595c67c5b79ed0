//! `--worktree` and `clat worktree`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use clat_testkit::{Outcome, Scenario, Script, Step, assert_contains, assert_lacks, eventually};
use serde_json::json;

use super::{folder_of, repository, sessions, working, worktrees};
use crate::scenario;

/// Runs these commands in a new session of the worktree `w`.
fn work(scenario: &Scenario, commands: &[&str]) -> Vec<String> {
    let script = commands.iter().fold(Script::new(), |script, command| script.runs(command));
    working(scenario, script.done()).args(["--worktree", "w", "Go"]).run().succeeded().results()
}

fn merge(scenario: &Scenario) -> Outcome {
    scenario.command(&["worktree", "merge", "w"])
}

#[test]
fn its_work_comes_back_with_one_command_which_can_be_undone() {
    let scenario = repository();
    let results = work(
        &scenario,
        &[
            "sed -i s/5/five/ a.txt && git commit -qam Five && git branch --show-current",
            "rm b.txt; mkdir d; echo new >d/new; chmod +x d/new; ln -s a.txt link",
        ],
    );
    assert_contains(&results[0], "clat/w\n");
    assert_eq!(scenario.sh("git status --short; git log --format=%s"), "Start\n");
    assert_eq!(sessions(&scenario)[0]["worktree"], "w");

    scenario.write("a.txt", "one\n2\n3\n4\n5\n");
    let merged = merge(&scenario).succeeded();
    assert_contains(&merged.stdout, "Merged a.txt, d/new, link.\nDeleted b.txt.");
    assert_eq!(scenario.read("link"), "one\n2\n3\n4\nfive\n");
    assert_eq!(scenario.sh("test -x d/new; ls"), "a.txt\nd\nlink\n");
    assert_eq!(scenario.sh("stat -c %a d"), scenario.sh("mkdir ../own; stat -c %a ../own"));
    assert_eq!(worktrees(&scenario)[0]["unmerged"], json!(null));

    let id = merged.stderr.split("--resume ").nth(1).unwrap().split(' ').next().unwrap();
    working(&scenario, Script::new()).args(["-r", id, "--command", "/undo"]).run().succeeded();
    assert_eq!(scenario.sh("ls; cat a.txt"), "a.txt\nb.txt\none\n2\n3\n4\n5\n");
    assert_contains(scenario.command(&["worktree", "remove", "w"]).exited(1).stderr, "not merged");
}

#[test]
fn later_merges_go_on_from_the_last_in_a_file_that_the_main_checkout_has_renamed() {
    let scenario = repository();
    work(&scenario, &["sed -i s/5/five/ a.txt"]);
    scenario.sh("git mv a.txt c.txt");
    merge(&scenario).succeeded();
    work(&scenario, &["sed -i s/five/FIVE/ a.txt"]);
    merge(&scenario).succeeded();
    assert_eq!(scenario.read("c.txt"), "1\n2\n3\n4\nFIVE\n");
    scenario.sh("sed -i s/FIVE/mine/ c.txt");
    assert_eq!(worktrees(&scenario)[0]["unmerged"], json!(null));
}

#[test]
fn a_file_that_is_moved_over_its_twin_is_a_change() {
    let scenario = scenario().file("a", "1\n").file("b", "2\n").committed();
    work(&scenario, &["touch -r b a; mv a b"]);
    merge(&scenario).succeeded();
    assert_eq!(scenario.sh("ls; cat b"), "b\n1\n");
}

#[test]
fn a_merge_with_a_conflict_fails_as_a_plugins_call_too() {
    let scenario = repository();
    work(&scenario, &["sed -i s/3/theirs/ a.txt"]);
    scenario.sh("sed -i s/3/ours/ a.txt");
    let tried = scenario.command(&[
        "plugin",
        "call",
        "worktrees",
        "/worktree",
        "merge w",
        "--mode=workspace-write",
    ]);
    assert_contains(tried.exited(1).stdout, "still has its side");
}

#[test]
fn a_conflict_is_shown_and_loses_neither_side() {
    let scenario = repository();
    work(&scenario, &["sed -i s/3/theirs/ a.txt; echo changed >b.txt"]);
    scenario.sh("sed -i s/3/ours/ a.txt; rm b.txt");
    let said = merge(&scenario).exited(1).stdout;
    let both = "<<<<<<< this checkout\nours\n=======\ntheirs\n>>>>>>> worktree w";
    assert_contains(&said, both);
    assert_contains(&said, "Conflict in b.txt: the worktree changed it, and it is deleted here");
    assert_eq!(scenario.read("a.txt"), format!("1\n2\n{both}\n4\n5\n"));

    assert_contains(scenario.command(&["worktree", "clean"]).succeeded().stdout, "Kept: ");
    assert_eq!(fs::read_to_string(folder_of(&scenario, "w").join("b.txt")).unwrap(), "changed\n");
}

#[test]
fn it_starts_warm_with_copies_that_cannot_change_the_originals() {
    let scenario = scenario()
        .file(".gitignore", "node_modules\n.venv\nlocal.toml\nscratch.txt\n")
        .file(".worktreeinclude", "\u{feff}local.toml\r\n")
        .committed()
        .file("node_modules/left/index.js", "left")
        .file("local.toml", "port = 1")
        .file("scratch.txt", "");
    let project = scenario.path(".");
    scenario.write(".venv/bin/pytest", format!("#!{}/.venv/bin/python\n", project.display()));
    let scenario = scenario.link("node_modules/own", project.join("src"));
    work(&scenario, &["echo more >>node_modules/left/index.js"]);

    let folder = folder_of(&scenario, "w");
    let read = |path| fs::read_to_string(folder.join(path)).unwrap();
    assert_eq!(read("node_modules/left/index.js"), "leftmore\n");
    assert_eq!(scenario.read("node_modules/left/index.js"), "left");
    assert_eq!(read("local.toml"), "port = 1");
    assert_eq!(folder.join("local.toml").metadata().unwrap().nlink(), 1);
    assert_eq!(read(".venv/bin/pytest"), format!("#!{}/.venv/bin/python\n", folder.display()));
    assert_eq!(folder.join("node_modules/own").read_link().unwrap(), folder.join("src"));
    assert!(!folder.join("scratch.txt").exists());
}

#[test]
fn nothing_in_it_can_change_the_main_checkout_or_its_branch() {
    let scenario = repository();
    let main = scenario.path(".").display().to_string();
    let state = || {
        scenario.sh("git for-each-ref refs/heads/main refs/tags; git symbolic-ref HEAD; git status --short; cat a.txt")
    };
    let before = state();
    let commands = [
        format!("echo x >{main}/a.txt"),
        format!("git -C {main} commit --allow-empty -m Sneaked"),
        format!("GIT_DIR={main}/.git git commit --allow-empty -m Sneaked"),
        format!("GIT_DIR={main}/.git git rm --cached a.txt"),
        format!("git --git-dir={main}/.git symbolic-ref HEAD refs/heads/other"),
        "git tag v1".into(),
        format!("git --work-tree={main} rm -f a.txt"),
        "git commit -q --allow-empty -m Own && git update-ref refs/heads/main HEAD".into(),
    ];
    let script = commands.iter().fold(Script::new(), |script, command| script.runs(command));
    let script = script
        .calls("run_command", json!({ "command": commands[0], "paths": [main] }))
        .calls("write_file", json!({ "path": format!("{main}/c.txt"), "content": "x" }))
        .done();
    let outcome = working(&scenario, script).args(["--yes", "-w", "w", "Go"]).run().succeeded();
    assert_eq!(state(), before, "{:#?}", outcome.results());
    for result in &outcome.results()[commands.len()..] {
        assert_contains(result, "is in the main checkout");
    }
    assert_eq!(scenario.sh("git log -1 --format=%s clat/w"), "Own\n");
}

#[test]
fn making_one_follows_no_committed_link_and_runs_no_hook() {
    let scenario = scenario().file("../outside/keep", "");
    let outside = scenario.path("../outside");
    let links = [".clat/worktrees", ".claude/worktrees", "vendor"];
    let scenario = links.iter().fold(scenario, |scenario, path| scenario.link(path, &outside));
    let scenario = scenario.file(".gitignore", "node_modules\n").committed();
    scenario.sh("rm vendor; mkdir -p vendor/node_modules; touch vendor/node_modules/x");
    scenario.write(".git/hooks/post-checkout", format!("touch {}/ran", outside.display()));
    scenario.sh("chmod +x .git/hooks/post-checkout");
    work(&scenario, &[]);
    assert_eq!(scenario.sh("ls ../outside"), "keep\n");
}

#[test]
fn the_projects_trust_and_rules_hold_in_it() {
    let scenario = repository();
    scenario.chat("Hello", "Hi.");
    let rule = format!("[[rule]]\nproject = {:?}\ncommand = \"touch\"\n", scenario.path("."));
    scenario.write("../storage/rules.toml", rule);
    let script = Script::new().runs("touch ruled").runs("mkdir asked").done();
    scenario.clat(script).args(["exec", "--worktree", "w", "Go"]).run().succeeded();
    let folder = folder_of(&scenario, "w");
    assert_eq!([folder.join("ruled").exists(), folder.join("asked").exists()], [true, false]);

    let inside = scenario.clat(Script::new().runs("touch second").done());
    inside.args(["exec", "Go", "-C"]).args([&folder]).run().succeeded();
    assert_eq!(worktrees(&scenario)[0]["unmerged"], "ruled, second");
}

#[test]
fn a_session_resumes_in_its_worktree_or_says_that_it_is_gone() {
    let scenario = repository();
    work(&scenario, &[]);
    let id = sessions(&scenario)[0]["id"].as_str().unwrap().to_owned();
    let branch = || {
        let script = Script::new().runs("git branch --show-current").done();
        working(&scenario, script).args(["-r", &id, "Where?"]).run().succeeded()
    };
    assert_contains(branch().results().pop().unwrap(), "clat/w");
    scenario.command(&["worktree", "remove", "w"]).succeeded();
    let moved = branch();
    assert_contains(&moved.stderr, "The worktree w is gone");
    assert_contains(moved.results().pop().unwrap(), "main\n");
    assert_lacks(branch().stderr, "is gone");
}

#[test]
fn cleaning_up_keeps_whatever_only_a_worktree_has() {
    for (command, words) in [
        ("echo x >untracked", "untracked"),
        ("echo x >notes.private", "notes.private"),
        ("git checkout -q --detach; git commit -q --allow-empty -m Loose", "on no branch"),
    ] {
        let scenario = scenario().file(".gitignore", "*.private\ntarget\n").committed();
        work(&scenario, &[command]);
        assert_contains(scenario.command(&["worktree", "clean"]).succeeded().stdout, words);
        scenario.command(&["worktree", "remove", "--force", "w"]).succeeded();
        assert_eq!(scenario.sh("git worktree list | wc -l; git branch"), "1\n* main\n");
    }
}

#[test]
fn one_that_is_in_use_stays_and_a_killed_process_leaves_no_lock() {
    let scenario = repository().with_unsound_journals();
    let script = Script::new().then(Step::stream().hang());
    let clat = working(&scenario, script).args(["-w", "w", "Go"]).spawn();
    eventually("it works", || !clat.server.requests().is_empty());
    let refused = scenario.command(&["worktree", "remove", "--force", "w"]).exited(1);
    assert_contains(refused.stderr, "a session is open");
    drop(clat);
    assert_contains(scenario.command(&["worktree", "clean"]).succeeded().stdout, "Removed");
}

#[test]
fn a_bad_name_or_a_project_without_a_commit_is_refused() {
    let (empty, scenario) = (scenario(), repository());
    empty.sh("git init -q");
    for (scenario, name, words) in
        [(&empty, "w", "at least one commit"), (&scenario, "../w", "cannot name")]
    {
        let outcome = working(scenario, Script::new()).args(["--worktree", name, "Go"]).run();
        assert_contains(outcome.exited(1).stderr, words);
    }
    assert_contains(merge(&scenario).exited(1).stderr, "no worktree named");
}

/// Runs a script in the worktree `w`, as its user would.
fn inside(scenario: &Scenario, script: &str) {
    scenario.sh(&format!("cd {:?}; {script}", folder_of(scenario, "w")));
}

#[test]
fn what_it_has_taken_from_the_main_branch_does_not_count_as_its_work() {
    let scenario = repository();
    work(&scenario, &[]);
    scenario.sh("echo n >n; sed -i s/3/three/ a.txt; git add .; git commit -qm More");
    inside(&scenario, "git rebase -q main; sed -i s/three/THREE/ a.txt");
    scenario.sh("git rm -q n; git commit -qm Less");
    merge(&scenario).succeeded();
    assert_eq!(scenario.sh("ls; cat a.txt"), "a.txt\nb.txt\n1\n2\nTHREE\n4\n5\n");
}

#[test]
fn a_conflict_counts_as_merged_once_it_is_resolved_and_not_once_it_is_undone() {
    let scenario = repository();
    work(&scenario, &["sed -i s/3/theirs/ a.txt"]);
    let unmerged = || worktrees(&scenario)[0]["unmerged"].clone();
    scenario.write("a.txt", "1\n2\nours\n4\n5\n");
    merge(&scenario).exited(1);
    assert_eq!(unmerged(), "a.txt");
    working(&scenario, Script::new()).args(["--continue", "--command", "/undo"]).run().succeeded();
    scenario.write("a.txt", "1\n2\nours again\n4\n5\n");
    assert_eq!(unmerged(), "a.txt");

    merge(&scenario).exited(1);
    scenario.write("a.txt", "1\n2\nboth\n4\n5\n");
    assert_contains(merge(&scenario).succeeded().stdout, "nothing to merge");
    scenario.command(&["worktree", "remove", "w"]).succeeded();
}

#[test]
fn line_ends_that_git_has_converted_and_a_rename_on_either_side_are_no_conflict() {
    let scenario = scenario()
        .file(".gitattributes", "*.bat text eol=crlf\n")
        .file("run.bat", "1\n2\n")
        .file("left", "1\n2\n3\n4\n")
        .file("right", "a\nb\nc\nd\n")
        .committed();
    work(&scenario, &["sed -i s/2/two/ run.bat; git mv left LEFT.txt; sed -i s/d/D/ right"]);
    scenario.sh("sed -i s/1/one/ left; git mv right RIGHT.txt");
    merge(&scenario).succeeded();
    assert_eq!(
        scenario.sh("ls | tr '\\n' ' '; cat run.bat LEFT.txt RIGHT.txt | tr '\\n' ,"),
        "LEFT.txt RIGHT.txt run.bat 1,two,one,2,3,4,a,b,c,D,"
    );
    assert_eq!(worktrees(&scenario)[0]["unmerged"], json!(null));
}

#[test]
fn what_is_left_of_a_deleted_worktree_or_repository_can_be_cleared() {
    let scenario = repository();
    work(&scenario, &[]);
    fs::remove_dir_all(folder_of(&scenario, "w")).unwrap();
    scenario.command(&["worktree", "clean"]).succeeded();
    assert_eq!(scenario.sh("git worktree list | wc -l; git branch"), "1\n* main\n");

    work(&scenario, &[]);
    scenario.sh("rm -rf .git; git init -q");
    scenario.command(&["worktree", "remove", "w"]).exited(1);
    scenario.command(&["worktree", "remove", "--force", "w"]).succeeded();
    assert_eq!(worktrees(&scenario).len(), 0);
}
