//! A new worktree is ready to work in.

use crate::support::{Sandbox, python, real_var};

fn listed(s: &Sandbox, name: &str) -> String {
    s.sh(&format!(
        "cd $(ramet new {name})
        git status -s
        git ls-files --others | xargs"
    ))
}

#[test]
fn only_ignored_files_that_match_are_copied() {
    let s = Sandbox::git();
    s.sh("mkdir -p ignored/keys node_modules/x pkg .claude
        touch .env src/.env pkg/.env node_modules/x/.env ignored/{other,keys/a.pem} a.log b.log untracked.txt .claude/settings.local.json
        echo edit > a.txt");
    s.write(
        ".worktreeinclude",
        "\u{feff}# secrets\r\n .env \r\nignored/*/*.pem\r\n*.log\r\n!b.log\r\n*.txt\r\n",
    );
    let status = s.sh("git status -s");
    assert_eq!(
        listed(&s, "a"),
        ".claude/.gitignore .claude/settings.local.json .env a.log ignored/keys/a.pem pkg/.env src/.env"
    );
    assert_eq!(
        s.sh("cat $W/a/a.txt
            git status -s"),
        format!("one\n{status}")
    );
    s.sh("ramet remove a");
}

#[test]
fn a_star_copies_no_other_worktree() {
    let s = Sandbox::git();
    s.settings("worktree.include = ['*']").sh("touch .env
        git worktree add -q ignored/by-hand
        ramet new a
        ramet new b
        ramet remove b
        ramet warm");
    assert_eq!(listed(&s, "c"), ".env");
}

#[test]
fn ignored_folders_that_no_pattern_reaches_are_not_opened() {
    let s = Sandbox::git();
    // Reading a folder moves an access time that is this old.
    s.settings("worktree.include = ['.env', 'ignored/x']")
        .sh("touch .env
        mkdir -p node_modules/deep ignored
        touch -a -d 2001-01-01 node_modules node_modules/deep
        ramet new a");
    assert_eq!(
        s.sh("stat -c %x node_modules node_modules/deep | cut -c1-4 | xargs"),
        "2001 2001"
    );
}

#[test]
fn modes_links_and_many_files_arrive_as_they_were() {
    let s = Sandbox::git();
    s.sh("mkdir -p node_modules/{.bin,ro,p{1..50}}
        cd node_modules
        for d in p*; do touch $d/f{1..100}; done
        mkdir -m 700 private
        echo x > private/tool
        chmod 751 private/tool
        ln -s ../private/tool .bin/tool
        touch ro/f
        chmod 555 ro");
    s.settings("worktree.include = ['node_modules/']")
        .sh("ulimit -n 64
            ramet new a");
    assert_eq!(s.contents("$W/a/node_modules"), s.contents("node_modules"));
    assert_eq!(
        s.sh("stat -c %h $W/a/node_modules/private/tool
            chmod 755 node_modules/ro $W/a/node_modules/ro"),
        "1"
    );
}

#[test]
fn nothing_is_written_through_a_link_that_the_branch_tracks() {
    let s = Sandbox::git();
    s.sh("mkdir ../outside
        git checkout -qb links
        ln -s $ROOT/outside ignored
        ln -s $ROOT/outside/env .env
        git add -f ignored .env
        git commit -qm links
        git checkout -q main
        mkdir -p ignored/sub
        echo secret | tee .env ignored/key ignored/sub/key");
    s.settings("worktree = {include = ['.env', 'ignored'], symlinkDirectories = ['ignored/sub']}\nresources.p.type = 'port'").says(0, "ignored", "ramet new a --base links");
    s.settings("worktree.include = ['ignored/key']").says(
        1,
        "cannot include ignored/key",
        "ramet new b --base links",
    );
    assert_eq!(
        s.sh("ls -A ../outside
        git -C $W/a status -s
        ls $W"),
        "a"
    );
}

#[test]
fn an_include_stays_out_of_commits_on_a_branch_that_does_not_ignore_it() {
    let s = Sandbox::git();
    s.settings("worktree.include = ['.env']")
        .sh("git checkout -qb old
        git rm -q .gitignore
        git commit -qm old
        git checkout -q main
        touch .env");
    assert_eq!(listed(&s, "a --base old"), ".env");
}

#[test]
fn links_are_guarded_on_both_ends() {
    let s = Sandbox::git();
    s.sh("mkdir node_modules shared
        touch shared/f
        ln -s $ROOT out
        ln -s .git meta");
    let status = s.sh("git status -s");
    s.settings("worktree.symlinkDirectories = ['node_modules/', 'shared', 'absent', 'src', '/etc', '../home', '.git/hooks', '.ramet', 'out', 'meta']");
    assert_eq!(
        s.run("ramet new a").stderr.matches("is not linked").count(),
        6
    );
    assert_eq!(
        s.sh("cd $W/a
            git add -A
            git status -s
            find . -type l | sort | xargs"),
        "./node_modules ./shared"
    );
    assert_eq!(
        s.sh("ramet remove a
        git status -s"),
        status
    );
}

#[test]
fn a_copied_virtualenv_installs_into_itself() {
    let s = Sandbox::git();
    s.settings("worktree = {include = ['.venv'], root = '~/with space'}");
    s.sh(&format!("echo .venv >> .gitignore
        git commit -qam venv
        {} -m venv .venv
        echo $P/src > $(echo .venv/lib/*/site-packages)/app.pth
        mkdir -p ../w/dep-1.dist-info
        cd ../w
        touch dep.py dep-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\\nName: dep\\nVersion: 1\\n' > dep-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > dep-1.dist-info/WHEEL
        python3 -m zipfile -c ../dep-1-py3-none-any.whl *", python()));
    let before = s.contents(".venv");
    let used = s.sh(r#"cd "$(ramet new a)"
        .venv/bin/pip install -q --no-index $ROOT/dep-1-*.whl
        . .venv/bin/activate
        python -c 'import dep, sys; print(dep.__file__); print(sys.path[-1])'"#);
    assert!(
        used.lines().all(|line| line.contains("/with space/a/")),
        "{used}"
    );
    let prefix = s.sh(". .venv/bin/activate
            ramet exec a -- python -c 'import sys; print(sys.prefix)'");
    assert!(prefix.ends_with("/with space/a/.venv"), "{prefix}");
    assert_eq!(s.contents(".venv"), before);
}

#[test]
fn a_copied_target_folder_keeps_dependencies_and_never_runs_stale_code() {
    let mut s = Sandbox::git();
    let home = real_var("HOME").unwrap();
    s.env.insert(
        "RUSTUP_HOME".into(),
        real_var("RUSTUP_HOME").unwrap_or(format!("{home}/.rustup")),
    );
    s.env.extend(
        real_var("RUSTUP_TOOLCHAIN").map(|toolchain| ("RUSTUP_TOOLCHAIN".into(), toolchain)),
    );
    s.write(
        "Cargo.toml",
        format!(
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep = {{ git = 'file://{}/dep' }}",
            s.root.display()
        ),
    );
    s.write("src/main.rs", "fn main() { print!(\"committed\") }");
    s.settings("worktree = {include = ['target'], spares = 0}")
        .sh("cargo new -q --lib ../dep
        (cd ../dep; git add .; git commit -qm dep)
        cargo generate-lockfile -q
        echo target >> .gitignore
        git add .
        git commit -qm app
        ramet warm
        sleep 1
        sed -i s/committed/edited/ src/main.rs
        cargo build -q");
    for name in ["from-spare", "cold"] {
        let ran = s.says(
            0,
            "Compiling app",
            &format!(
                "cd $(ramet new {name})
                cargo run"
            ),
        );
        assert!(
            ran.stdout == "committed" && !ran.stderr.contains("Compiling dep"),
            "{ran:#?}"
        );
    }
}

#[test]
fn npm_installs_and_tests_in_the_worktree() {
    let s = Sandbox::git();
    s.write(
        "../dep/package.json",
        r#"{"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"}}"#,
    );
    s.write(
        "../dep/cli.js",
        "#!/usr/bin/env node\nconsole.log(__dirname)",
    );
    s.write("package.json", r#"{"scripts": {"test": "dep"}}"#);
    s.sh("npm pack --silent ../dep
        npm install --silent --offline ./dep-1.0.0.tgz
        git add .
        git commit -qm npm
        ramet init");
    let before = s.contents("node_modules");
    assert_eq!(
        s.sh("ramet new a >&2
            ramet exec a -- npm test --silent
            ramet remove a"),
        s.sh("echo $W/a/node_modules/dep")
    );
    assert_eq!(s.contents("node_modules"), before);
}

#[test]
fn sparse_writes_only_the_cone() {
    let s = Sandbox::git();
    s.settings("worktree.sparsePaths = ['docs']")
        .sh("mkdir docs other
            touch docs/d other/o
            git add .
            git commit -qm more");
    assert_eq!(
        s.sh("cd $(ramet new a --sparse ./src/)
            git status -s
            ls | xargs
            cd $P
            ls | xargs
            ramet remove a"),
        "a.txt docs src\na.txt docs other src"
    );
    s.says(2, "sparse path", "ramet new b --sparse ../x");
    s.says(0, "nope is not a folder", "ramet new b --sparse nope");
}

#[test]
fn nested_submodules_come_from_the_main_checkout_without_their_remotes() {
    let s = Sandbox::git();
    s.sh("git clone -q . ../inner
        git clone -q . ../outer
        (cd ../outer; git submodule -q add $ROOT/inner inner; git commit -qm inner)
        git submodule -q add $ROOT/outer lib/outer
        git submodule -q update --init --recursive
        git commit -qm outer
        rm -rf ../inner ../outer");
    assert_eq!(
        s.sh("cd $(ramet new a)
        git status -s
        cat lib/outer/inner/a.txt
        git -C lib/outer remote get-url origin"),
        s.sh("echo one
        echo $ROOT/outer")
    );
    assert_eq!(
        s.sh("ramet remove a
        ramet gc --empty-trash >&2
        git status -s
        git submodule status --recursive | grep -c '^ '"),
        "2"
    );
}

pub const ENCRYPTED: &str = "git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' >> .gitattributes; echo plain > secret";

#[test]
fn lfs_and_git_crypt_files_are_real_and_can_be_restored() {
    let s = Sandbox::git();
    s.sh(&format!(
        "git lfs install --local
        git lfs track '*.bin'
        echo large > x.bin
        {ENCRYPTED}
        git add .
        git commit -qm filters"
    ));
    let read = "git status -s; cat x.bin secret | xargs";
    assert_eq!(
        s.sh(&format!(
            "cd $(ramet new a)
        {read}
        touch x.bin secret
        cd $P
        ramet remove a
        ramet gc
        cd $(ramet restore a)
        {read}"
        )),
        "large plain\nlarge plain"
    );
}

#[test]
fn commits_run_the_hooks_of_huskys_layout() {
    let s = Sandbox::git();
    s.script(
        ".husky/_/pre-commit",
        "sh \"$(dirname \"$(dirname \"$0\")\")/pre-commit\"",
    );
    s.sh("echo '*' > .husky/_/.gitignore
        echo 'echo checked in $PWD >&2; false' > .husky/pre-commit
        git add .
        git commit -qm husky
        git config core.hooksPath .husky/_");
    s.says(
        1,
        &s.sh("echo checked in $W/a"),
        "cd $(ramet new a); git commit --allow-empty -m x",
    );
    assert_eq!(
        s.sh("ramet remove a
            git config core.hooksPath"),
        ".husky/_"
    );
}

#[test]
fn carry_brings_every_kind_of_change_and_leaves_the_source_and_the_stash() {
    let s = Sandbox::with_origin();
    s.sh("echo 1 > gone
        echo 2 > moved
        git add .
        git commit -qm local
        echo stashed > a.txt
        git stash -q
        echo staged > a.txt
        git add a.txt
        echo unstaged >> a.txt
        rm gone
        git mv moved src/there
        chmod +x src/b.txt
        printf '\\0\\1' > 'new file'
        ln -s a.txt link
        echo soon > soon
        git add -N soon
        touch x.log");
    let state = "git status -s; git diff; git diff --cached; git stash list";
    let before = s.sh(state);
    assert_eq!(
        s.sh(&format!(
            "cd $(ramet new a --carry)
            test ! -e x.log
            {state}"
        )),
        before
    );
    assert_eq!(
        s.sh(&format!(
            "ramet diff a
        {state}"
        )),
        before
    );
    s.sh("ramet remove --discard a");
    s.assert_no_debris();
}

#[test]
fn setup_streams_its_output_and_can_fail_be_kept_skipped_and_continued() {
    let s = Sandbox::git();
    s.settings("resources.p.type = 'port'\n[hooks]\nWorktreeSetup = 'echo port $PORT at postgres://u:pw@h/d; touch made; test -e $ROOT/ok'\nWorktreeTeardown = 'echo $RAMET_NAME $PWD >> $ROOT/down'");
    s.says(1, "postgres://u:***@h/d", "ramet new a");
    assert_eq!(
        s.sh("cat $ROOT/down
        rm $ROOT/down"),
        s.sh("echo a $W/a")
    );
    s.assert_no_debris();

    s.says(1, "ramet setup a", "ramet new a --keep-on-failure");
    s.says(
        1,
        "`failed`",
        "ramet logs a | grep 'port [0-9]* at postgres://u:\\*' >&2
        ramet exec a -- true",
    );
    let port = s.sh("ramet env a");
    assert_eq!(
        s.sh("touch $ROOT/ok
            ramet setup a
            ramet path a >&2
            ramet env a"),
        port
    );
    s.sh("ramet new b --no-setup
        test ! -e $W/b/made
        ramet remove b
        test ! -e $ROOT/down");
}

#[test]
fn what_ramet_adds_never_shows_and_hides_nothing_else() {
    let s = Sandbox::git();
    s.sh("git checkout -qb odd
        echo '!.env' > .gitignore
        mkdir ignored
        touch ignored/tracked
        git add .
        git commit -qm odd
        git checkout -q main
        mkdir -p ignored .claude
        touch .env ignored/key .claude/settings.local.json");
    s.settings("worktree.include = ['.env', 'ignored']").says(
        0,
        ".env is left out",
        "ramet new a --base odd",
    );
    assert_eq!(
        s.sh("cd $W/a
        test -e ignored/key
        touch ignored/mine
        git status -s
        git -C $(ramet -C $P new b --carry) status -s"),
        "?? ignored/mine"
    );
}

#[test]
fn a_plain_copy_does_not_keep_the_main_checkouts_values() {
    let s = Sandbox::plain();
    s.settings("worktree.provider = 'copy'\nresources.p.type = 'port'")
        .sh("echo PORT=1 | tee .env .env.local
        mkdir -p v/bin
        touch v/pyvenv.cfg
        echo $P/v > v/bin/activate");
    assert_eq!(
        s.sh("cd $(ramet new a)
            cat .env .env.local | uniq
            cat v/bin/activate"),
        s.sh("ramet env a
            echo $P.worktrees/a/v")
    );
    assert_eq!(s.sh("cat $(ramet new b --no-setup)/.env*"), "PORT=\nPORT=");
}

#[test]
fn commits_run_hooks_whose_path_leads_out_of_the_checkout() {
    for dir in [".git/hooks", "../hooks"] {
        let s = Sandbox::git();
        s.script(&format!("{dir}/pre-commit"), "echo checked >&2; false");
        s.says(
            1,
            "checked",
            &format!(
                "git config core.hooksPath {dir}
                git -C $(ramet new a) commit --allow-empty -m x"
            ),
        );
        assert_eq!(
            s.sh("ramet remove a
            git config core.hooksPath"),
            dir
        );
    }
}

#[test]
fn quarantine_covers_a_requests_earlier_commits_and_those_on_top_of_it() {
    let s = Sandbox::with_origin();
    s.settings("worktree.include = ['.env']");
    s.sh("touch .env
        first=$(git commit-tree -m 1 -p HEAD HEAD^{tree})
        git push -q origin $(git commit-tree -m 2 -p $first HEAD^{tree}):refs/pull/1/head
        git -C $(ramet new '#1') commit -qm review --allow-empty
        ramet new earlier --base $first
        ramet remove --keep-branch pr-1
        ramet new pr-1
        ramet new own --base $(git commit-tree -m own -p HEAD HEAD^{tree})");
    assert_eq!(
        s.sh("cd $W
        find . -name .env"),
        "./own/.env"
    );
}

#[test]
fn a_plain_copys_dotenv_is_neither_work_nor_applied() {
    let s = Sandbox::plain();
    s.settings("worktree.provider = 'copy'\nresources.p.type = 'port'")
        .sh("echo PORT=1 > .env
            ramet new a --no-setup
            ramet setup a
            ramet remove a");
    assert_eq!(
        s.sh("cd $(ramet new b)
            echo NEW=1 | tee -a .env > new
            ramet apply b
            cat $P/.env $P/new"),
        "PORT=1\nNEW=1"
    );
}

#[test]
fn without_setup_no_variable_points_at_another_checkouts_resource() {
    let s = Sandbox::git();
    s.settings("resources.p.type = 'port'");
    assert_eq!(
        s.sh("PORT=3000 ramet run --no-setup -- sh -c 'echo \"[$PORT]\"'"),
        "[]"
    );
    assert_eq!(
        s.sh("ramet new a >&2
            ramet remove a
            cat $(ramet restore a --no-setup)/.env"),
        "PORT="
    );
}

#[test]
fn a_relative_submodule_url_comes_out_as_in_the_main_checkout() {
    let s = Sandbox::git();
    s.sh("git clone -q . ../lib
        git submodule -q add ../lib lib
        git commit -qm lib
        git clone -q -o other $P ../clone");
    assert_eq!(
        s.sh("cd ../clone
            test -e $(ramet new a)/lib/a.txt
            git config submodule.lib.url"),
        s.sh("echo $ROOT/lib")
    );
    assert_eq!(
        s.sh("git submodule -q add ../lib new
            git -C $(ramet new b --carry) status -s"),
        s.sh("git status -s")
    );
}

#[test]
fn a_copied_folder_of_hooks_hides_no_new_one() {
    let s = Sandbox::git();
    s.sh("mkdir .githooks
        touch .githooks/pre-commit
        git add .
        git commit -qm hooks
        git config core.hooksPath .githooks");
    assert_eq!(
        s.sh("cd $(ramet new a --base HEAD~)
            mkfifo pipe
            touch .githooks/pre-push
            git status -s -uall"),
        "?? .githooks/pre-push"
    );
    s.says(3, "1 uncommitted file", "ramet remove a");
}
