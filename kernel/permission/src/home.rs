//! The closed folders, and what is open in them all the same: toolchains and plain settings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Fence;
use crate::disk::{Look, entries, folders, is_within, links, path_variable, real_path, trace};
use crate::git::Config;
use crate::secrets::HomeFolder;

/// Beside the user's own home: other people's, and where a desktop keeps what is private.
const CLOSED: &str = "/Users /home /media /mnt/c/Users /root /run/media /run/user /var/mail";

/// Toolchains with their caches, and plain settings, in the home folder.
const TOOLCHAINS: &str = "
    .asdf .bun .cabal .cargo .conda .config/git .config/go .config/mise .config/ruff
    .config/rustfmt .deno .dotnet .editorconfig .elan .fnm .ghcup .gitattributes .gitignore
    .gitignore_global .goenv .gradle .gvm .ivy2 .jdks .jenv .julia .juliaup .konan .linuxbrew
    .local/bin .local/include .local/lib .local/pipx .local/share/fnm .local/share/gem
    .local/share/mamba .local/share/mise .local/share/pipx .local/share/pnpm .local/share/uv
    .local/share/virtualenv .local/share/virtualenvs .local/state/mise .m2/repository
    .m2/toolchains.xml .m2/wrapper .mamba .mix .nix-profile .nodenv .npm .nuget/packages .nvm .opam
    .pixi .proto .pub-cache .pyenv .rbenv .rustup .rvm .rye .sbt/boot .sbt/launchers .sbt/preloaded
    .sdkman .stack .swiftpm .terminfo
    .virtualenvs .volta .yarn Library/Caches/go-build Library/Caches/pip Library/pnpm anaconda3
    go/bin go/pkg mambaforge micromamba miniconda3 miniforge3 sdk
";

/// The toolchains' folders in `~/.cache`. Mail programs and clipboards keep theirs there too.
const CACHES: &str = "
    Cypress bazel bazelisk black cabal ccache clangd composer conda coursier deno dune electron
    fontconfig go-build goimports golangci-lint gopls helm huggingface/datasets huggingface/hub jedi
    matplotlib mise ms-playwright nix node node-gyp pip pip-tools pipenv pipx pnpm pre-commit prisma
    puppeteer pylint pypoetry pyright-python rattler rebar3 rubocop_cache ruff sccache selenium
    staticcheck torch typescript uv virtualenv yarn zig
";

/// What the user keeps for agents. Dotfile managers fill these with links.
const FOR_AGENTS: &str = "
    .agents .claude/agents .claude/commands .claude/rules .claude/skills .codex/AGENTS.md
    .codex/AGENTS.override.md .codex/skills .config/opencode/skills .gemini/skills
";

/// Plain settings that tools look for in each folder above the project.
const INHERITED: &str = "
    .cargo/config.toml .clang-format .clang-tidy .editorconfig .go-version .java-version
    .node-version .nvmrc .prettierrc .python-version .ruby-version .rustfmt.toml .sdkmanrc
    .tool-versions Cargo.toml clippy.toml go.work mise.toml node_modules pyproject.toml ruff.toml
    rust-toolchain rust-toolchain.toml rustfmt.toml tsconfig.json uv.toml
";

/// Variables that name toolchains, libraries or certificates. Each may be a list.
const TOOLCHAIN_VARIABLES: &str = "
    ANDROID_HOME ANDROID_SDK_ROOT ASDF_DATA_DIR BUN_INSTALL BUN_INSTALL_CACHE_DIR CARGO_HOME
    CARGO_HTTP_CAINFO CLASSPATH CONDA_PREFIX CURL_CA_BUNDLE DOTNET_ROOT GEM_HOME GOCACHE GOMODCACHE
    GOROOT GRADLE_USER_HOME JAVA_HOME LD_LIBRARY_PATH MAMBA_ROOT_PREFIX MISE_DATA_DIR
    NODE_EXTRA_CA_CERTS NODE_PATH NVM_DIR PERL5LIB PKG_CONFIG_PATH PLAYWRIGHT_BROWSERS_PATH
    PNPM_HOME PYENV_ROOT PYTHONPATH REQUESTS_CA_BUNDLE RUSTUP_HOME SDKMAN_DIR SSL_CERT_DIR
    SSL_CERT_FILE UV_CACHE_DIR UV_PYTHON_INSTALL_DIR UV_TOOL_DIR VIRTUAL_ENV VOLTA_HOME
    npm_config_cache
";

/// A folder of programs belongs to an installation if one of these is beside it.
const INSTALLATION_MARKS: [&str; 6] = ["lib", "lib64", "libexec", "packages", "pkg", "versions"];
const PROGRAM_FOLDERS: [&str; 4] = ["bin", "condabin", "sbin", "shims"];
/// They are large, and their links do not lead into a home folder.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// Looking takes a millisecond or two, and toolchains come and go far more slowly.
const FRESH_FOR: Duration = Duration::from_secs(2);

/// What can be read although it lies in a closed folder.
#[derive(Default, PartialEq)]
pub(crate) struct Open {
    /// By real path.
    pub(crate) paths: BTreeSet<PathBuf>,
    /// The links on the way to them, each with its text.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
}

/// By real path. One that the project holds is part of the project, and so not closed.
pub(crate) fn closed_folders(project: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let named = home.into_iter().chain(CLOSED.split(' ').map(Path::new));
    let mut closed: Vec<_> = named.filter_map(real_path).collect();
    closed.retain(|folder| folder.parent().is_some() && !is_within(folder, project));
    closed
}

impl Fence {
    /// Whether reading the real `path` takes an approval, whatever is in it.
    pub fn is_closed(&self, path: &Path) -> bool {
        if self.is_claimed_by_clat(path) {
            return true;
        } else if !self.is_in_closed_folder(path) {
            return false;
        }
        let is_in = |folder: &PathBuf| is_within(path, folder);
        let in_home =
            |home: &PathBuf| FOR_AGENTS.split_whitespace().any(|it| is_in(&home.join(it)));
        let is_users = is_within(path, &self.storage_root) && self.has_storage_apart();
        if is_users || self.home.as_ref().is_some_and(in_home) {
            return false;
        }
        let open = self.open();
        !path.ancestors().any(|above| open.paths.contains(above))
    }

    /// The real path of what the user has named, with the links on the way. None if one of
    /// them is where a command could have planted it, to lead somewhere else.
    pub(crate) fn steady_path(&self, path: &Path) -> Option<(PathBuf, Vec<PathBuf>)> {
        trace(path).filter(|(_, links)| !links.iter().any(|link| self.is_commands_own(link)))
    }

    /// What a program in `folder` needs: the installation that it is part of, or else nothing.
    pub(crate) fn installation_of(&self, folder: &Path) -> Option<PathBuf> {
        let is_modules = |above: &&Path| above.ends_with("node_modules");
        if let Some(modules) = folder.ancestors().filter(is_modules).last() {
            return Some(modules.into());
        }
        let is_for_programs = PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name));
        let prefix = if is_for_programs { folder.parent()? } else { folder };
        let is_marked = INSTALLATION_MARKS.iter().any(|mark| prefix.join(mark).is_folder());
        // `~/.local` is shared by every program, and a home folder may have a `lib`.
        let is_shared = prefix.ends_with(".local") || self.holds_closed_folder(prefix);
        (is_marked && !is_shared).then(|| prefix.into())
    }

    pub(crate) fn holds_closed_folder(&self, path: &Path) -> bool {
        self.closed.iter().any(|closed| is_within(closed, path))
    }

    pub(crate) fn open(&self) -> Arc<Open> {
        let mut cached = self.open.lock();
        cached.take_if(|(_, found_at)| found_at.elapsed() > FRESH_FOR);
        Arc::clone(&cached.get_or_insert_with(|| (Finder::run(self).into(), Instant::now())).0)
    }

    fn is_in_closed_folder(&self, path: &Path) -> bool {
        !is_within(path, self.project()) && self.closed.iter().any(|it| is_within(path, it))
    }

    fn is_commands_own(&self, path: &Path) -> bool {
        let is_in_temporary = |folder: &PathBuf| {
            let is_closed_there = |it: &PathBuf| is_within(path, it) && is_within(it, folder);
            is_within(path, folder) && !self.closed.iter().any(is_closed_there)
        };
        is_within(path, self.project()) || self.temporary.iter().any(is_in_temporary)
    }
}

struct Finder<'a> {
    fence: &'a Fence,
    open: Open,
}

impl Finder<'_> {
    fn run(fence: &Fence) -> Open {
        let mut finder = Finder { fence, open: Open::default() };
        finder.add_home();
        finder.add_variables();
        finder.add_surroundings();
        finder.open
    }

    fn add_home(&mut self) {
        let (fence, home) = (self.fence, HomeFolder::new(self.fence.home.as_deref()));
        let mixed = crate::secrets::places::MIXED_IN_HOME.iter().map(|(name, _)| *name);
        for name in TOOLCHAINS.split_whitespace().chain(mixed) {
            home.candidates(name).iter().for_each(|path| self.add(path));
        }
        for name in CACHES.split_whitespace() {
            home.candidates(&format!(".cache/{name}")).iter().for_each(|path| self.add(path));
        }
        fence.secrets().mixed.iter().for_each(|file| self.add(&file.path));
        for folder in FOR_AGENTS.split_whitespace().flat_map(|name| home.candidates(name)) {
            self.add_with_links(folder);
        }
        // `CLAUDE.md`, and the files beside it that it imports.
        for entry in home.candidates(".claude").iter().flat_map(|folder| entries(folder)) {
            if entry.path().extension().is_some_and(|ending| ending == "md") {
                self.add(&entry.path());
            }
        }
        self.add_links_to(&fence.named_storage_root);
        for entry in fence.users_storage() {
            self.add_with_links(entry);
        }
    }

    fn add_variables(&mut self) {
        for variable in TOOLCHAIN_VARIABLES.split_whitespace() {
            listed_in(variable).iter().for_each(|path| self.add(path));
        }
        for folder in listed_in("GOPATH") {
            ["bin", "pkg"].iter().for_each(|name| self.add(&folder.join(name)));
        }
        for folder in listed_in("PATH") {
            self.add_programs(&folder);
        }
    }

    /// The project's repository, and what git and other tools read for it.
    fn add_surroundings(&mut self) {
        let (fence, home) = (self.fence, self.fence.home.as_deref());
        let mut config = Config::shared(home);
        if let Some(repository) = fence.repository() {
            self.add(&repository.worktree);
            repository.readable_folder().into_iter().for_each(|folder| self.add(folder));
            // Git would prune a worktree that it cannot see.
            for folder in repository.other_worktrees().into_iter().filter_map(|it| it.folder) {
                self.add(&folder.join(".git"));
            }
            config = repository.config(config, home);
        }
        let Config { files, hook_folders, command_words, data_files, .. } = config;
        let scripts = command_words.into_iter().filter(|word| word.is_regular_file());
        for path in files.into_iter().chain(hook_folders).chain(data_files).chain(scripts) {
            self.add(&path);
        }
        fence.temporary.iter().for_each(|folder| self.add(folder));
        let above = fence.project().ancestors().skip(1);
        for folder in above.filter(|folder| fence.is_in_closed_folder(folder)) {
            INHERITED.split_whitespace().for_each(|name| self.add(&folder.join(name)));
        }
        let environments = [".venv", "venv"].map(|name| fence.project().join(name));
        for environment in environments.into_iter().chain(path_variable("VIRTUAL_ENV")) {
            self.add_python(&environment.join("bin/python"));
        }
    }

    fn add_programs(&mut self, folder: &Path) {
        let Some((real, _)) = self.fence.steady_path(folder) else { return };
        if self.fence.is_commands_own(&real) {
            return self.add_python(&real.join("python"));
        }
        self.add(folder);
        self.add_installation(&real);
        self.add_python(&real.join("python"));
        if SYSTEM_FOLDERS.iter().any(|system| real == Path::new(system)) {
            return;
        }
        for link in links(&real) {
            self.add(&link);
            let target = self.fence.steady_path(&link).map(|(target, _)| target);
            target.iter().filter_map(|it| it.parent()).for_each(|it| self.add_installation(it));
        }
    }

    fn add_installation(&mut self, folder: &Path) {
        if self.fence.is_in_closed_folder(folder)
            && let Some(installation) = self.fence.installation_of(folder)
        {
            self.add(&installation);
        }
    }

    /// A virtual environment's interpreter is a link that a command could have
    /// made, so it is followed only to what really is a Python installation.
    fn add_python(&mut self, interpreter: &Path) {
        let Some((real, links)) = trace(interpreter) else { return };
        let Some(prefix) = real.ancestors().nth(2) else { return };
        let is_library = |folder: PathBuf| folder.join("os.py").is_regular_file();
        if self.fence.is_in_closed_folder(prefix) && folders(&prefix.join("lib")).any(is_library) {
            real.parent().into_iter().for_each(|folder| self.add_installation(folder));
            self.keep_links(links);
        }
    }

    fn add_with_links(&mut self, path: PathBuf) {
        let (mut pending, mut walked) = (vec![path], BTreeSet::new());
        while let Some(path) = pending.pop() {
            self.add(&path);
            let real = self.fence.steady_path(&path).map(|(real, _)| real);
            let is_walked = |real: &PathBuf| {
                !self.fence.holds_closed_folder(real) && !real.ends_with("node_modules")
            };
            let Some(real) = real.filter(|real| is_walked(real) && walked.insert(real.clone()))
            else {
                continue;
            };
            let leads_on =
                |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|it| !it.is_file());
            pending.extend(entries(&real).filter(leads_on).map(|entry| entry.path()));
        }
    }

    fn add(&mut self, path: &Path) {
        if !path.is_absolute() || !path.is_present() {
            return;
        }
        let Some((real, links)) = self.fence.steady_path(path) else { return };
        if !self.fence.holds_closed_folder(&real) {
            self.keep_links(links);
            self.open.paths.extend(Some(real).filter(|it| self.fence.is_in_closed_folder(it)));
        }
    }

    fn add_links_to(&mut self, path: &Path) {
        self.keep_links(trace(path).map(|(_, links)| links).unwrap_or_default());
    }

    fn keep_links(&mut self, links: Vec<PathBuf>) {
        for link in links {
            self.open.links.extend(link.link_text().map(|text| (link, text)));
        }
    }
}

fn listed_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| path.is_absolute()).collect()
}
