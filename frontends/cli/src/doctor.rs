//! `clat doctor`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clat_exec::Exit;
use clat_protocol::{Check, Health, Standing};
use clat_runtime::Storage;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Check this project
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    folder: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// As root, let this program use the full sandbox on Ubuntu 24.04 and later
    #[arg(long, conflicts_with = "json")]
    install_apparmor: bool,
}

/// None if the storage cannot be opened, which another check reports.
async fn setup(root: &Path, folder: &Path) -> Option<Check> {
    let account = crate::local::account(Storage::inspect(root).ok()?, folder).await.ok()?;
    let has_unused = account.0.iter().any(|finding| finding.standing == Standing::Unused);
    let mut lines = account.lines();
    lines.extend(lines.is_empty().then(|| "no instructions, skills or settings for agents".into()));
    let health = if has_unused { Health::Warning } else { Health::Ok };
    Some(Check { name: "set-up".into(), health, detail: lines.join("\n"), remedy: None })
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit> {
    if arguments.install_apparmor {
        let file = clat_runtime::install_apparmor_profile()?;
        crate::print(&format!("Installed and loaded {}. Start CLAT again.\n", file.display()))?;
        return Ok(Exit::Success);
    }
    let root = crate::storage_root()?;
    let diagnosis = clat_runtime::diagnose(
        &arguments.folder,
        &root,
        crate::plugin::package_set(),
        crate::local::owners(),
    );
    let checks = crate::block_on(async {
        let mut checks = diagnosis.await;
        checks.extend(setup(&root, &arguments.folder).await);
        Ok(checks)
    })?;

    let mut text = String::new();
    for check in &checks {
        let mark = match check.health {
            Health::Ok => "ok",
            Health::Warning => "warn",
            Health::Error => "FAIL",
        };
        let lines =
            check.detail.lines().chain(check.remedy.as_deref()).filter(|line| !line.is_empty());
        let lines = lines.collect::<Vec<_>>().join(&format!("\n{:18}", ""));
        writeln!(text, "{mark:<6}{:<12}{lines}", check.name)?;
    }
    if arguments.json {
        crate::print_json(&checks)?;
    } else {
        crate::print(&text)?;
    }
    let failed: Vec<_> = checks
        .iter()
        .filter(|check| check.health == Health::Error)
        .map(|check| &*check.name)
        .collect();
    Ok(if failed.is_empty() {
        Exit::Success
    } else {
        Exit::Failure(format!("needs attention: {}", failed.join(", ")))
    })
}
