//! Recognises commands that plainly discard work, which no sandbox prevents.
//! It guards against mistakes, not against a command that hides what it does.

use std::path::Path;

use crate::Fence;
use crate::disk::{Look, real_path};
use crate::git::Repository;
use crate::invocations::{Invocation, invocations};
use crate::shell::{Expansion, Word};

/// The first such command in a script that starts in `folder`, by its name.
pub(crate) fn find(source: &str, folder: &Path, fence: &Fence) -> Option<String> {
    if !source.contains("git") && !source.contains("rm") {
        return None;
    }
    let discards = |Invocation { program, arguments, folder }: Invocation| {
        let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
        match program.as_str() {
            "git" => git(&texts, &folder),
            "rm" => removes_tracked(&arguments, &folder, fence.project()).then(|| "rm -r".into()),
            _ => None,
        }
    };
    invocations(source, folder, fence.home()).into_iter().find_map(discards)
}

fn has_flag(arguments: &[&str], short: &[char], long: &str) -> bool {
    let is_short =
        |flag: &str| flag.starts_with('-') && !flag.starts_with("--") && flag.contains(short);
    arguments.iter().take_while(|&&flag| flag != "--").any(|&flag| flag == long || is_short(flag))
}

fn git(arguments: &[&str], folder: &Path) -> Option<String> {
    let (&verb, rest) = arguments.split_first()?;
    let has = |short: &[char], long| has_flag(rest, short, long);
    let names_files = || {
        rest.iter().any(|word| {
            *word == "--"
                || word.contains('*')
                || (!word.is_empty() && folder.join(word).is_present())
        })
    };
    let starts = |start: &str| rest.iter().any(|word| word.starts_with(start));
    let how = match verb {
        "reset" if has(&[], "--hard") => " --hard",
        "clean" if !has(&['n'], "--dry-run") => "",
        "checkout"
            if has(&['f'], "--force") || (!has(&['b', 'B'], "--orphan") && names_files()) =>
        {
            ""
        }
        "restore" if has(&['W'], "--worktree") || !has(&['S'], "--staged") => "",
        "switch" if has(&['f'], "--force") || has(&[], "--discard-changes") => " --force",
        "rm" | "worktree" if has(&['f'], "--force") => " --force",
        "stash" if matches!(rest.first(), Some(&("drop" | "clear"))) => " drop",
        "branch" if has(&['D'], "-D") || (has(&['d'], "--delete") && has(&['f'], "--force")) => {
            " -D"
        }
        "push" if has(&['f'], "--mirror") || starts("--force") || starts("+") => " --force",
        "push" if has(&['d'], "--delete") || starts("--prune") || starts(":") => " --delete",
        _ => return None,
    };
    Some(format!("git {verb}{how}"))
}

fn removes_tracked(arguments: &[Word], folder: &Path, project: &Path) -> bool {
    let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
    let is_target =
        |word: &&Word| !word.text.starts_with('-') && word.expansion != Some(Expansion::Other);
    has_flag(&texts, &['r', 'R'], "--recursive")
        && arguments.iter().filter(is_target).any(|word| holds_work(word, folder, project))
}

fn holds_work(word: &Word, folder: &Path, project: &Path) -> bool {
    // Of a glob, the start of the name is known; of anything else, all of it.
    let is_glob = word.expansion.is_some();
    let cut =
        if is_glob { word.text.rfind('/').map_or(0, |slash| slash + 1) } else { word.text.len() };
    let (whole, start) = word.text.split_at(cut);
    let Some(path) = real_path(&folder.join(whole)) else { return false };
    if (start.is_empty() && project.starts_with(&path)) || path.ends_with(".git") {
        return true;
    }
    Repository::around(&path).is_some_and(|repository| {
        let relative = path.strip_prefix(&repository.worktree).unwrap_or(&path).join(start);
        let prefix = relative.as_os_str().as_encoded_bytes();
        if is_glob || prefix.is_empty() {
            repository.tracks(prefix, b"")
        } else {
            repository.tracks(prefix.strip_suffix(b"/").unwrap_or(prefix), b"/\0")
        }
    })
}
