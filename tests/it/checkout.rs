//! The tuned checkout gives what `git worktree add` gives, over generated repositories.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::Sandbox;

const INIT: &str = "git init -q; git config filter.rot.smudge 'tr a-z n-za-m'; git config filter.rot.clean 'tr a-z n-za-m'; git config core.safecrlf false";
const NAMES: [&str; 12] = [
    "a", "a.txt", "a-b", "A.TXT", "b c.txt", "é.c", "d", "d.bat", "x.id", "y.rot", "-z", "q\"*",
];
const DIRS: [&str; 7] = ["", "", "dir/", "dir/sub/", "dir.x/", "dir-y/deep/er/", "Ü/"];
const CONTENTS: [&str; 7] = [
    "",
    "one\ntwo\n",
    "one\r\ntwo\r\n",
    "mixed\r\nends\n",
    "$Id$\n",
    "bin\0ary\n",
    "no end",
];
const ATTRIBUTES: [&str; 12] = [
    "* text=auto",
    "*.txt text",
    "*.bat eol=crlf",
    "*.txt eol=lf",
    "*.id ident",
    "*.rot filter=rot",
    "d -text",
    "[attr]dos text eol=crlf",
    "*.c dos",
    "/dir/** eol=crlf",
    "sub/a ident",
    "\"b c.txt\" text eol=crlf",
];
const CONFIG: [&str; 10] = [
    "core.autocrlf true",
    "core.autocrlf input",
    "core.eol crlf",
    "core.symlinks false",
    "core.fileMode false",
    "core.ignoreCase true",
    "index.version 4",
    "core.untrackedCache true",
    "core.sharedRepository group",
    "feature.manyFiles true",
];
/// What may have happened to the main checkout, whose files are a source of data.
const STATES: [&str; 11] = [
    "git gc -q",
    "for f in *.txt; do [ ! -f \"$f\" ] || echo edit >> \"$f\"; done",
    "for f in a d; do [ ! -f $f ] || [ -L $f ] || { cp -p $f ../t; tr a-z A-Z < ../t > $f; touch -r ../t $f; git update-index --assume-unchanged $f; }; done",
    "rm -rf dir",
    "rm -rf dir.x; ln -s dir dir.x",
    "find . -name .git -prune -o -type f -exec chmod 700 {} +",
    "git rm -rqf --cached .",
    "git ls-files -z | xargs -0 rm -rf --; git -c core.autocrlf=true checkout -q HEAD -- .",
    "echo '* filter=rot' > .git/info/attributes; git ls-files -z | xargs -0 rm -rf --; git checkout -q HEAD -- .; rm .git/info/attributes",
    "git replace $(git rev-parse HEAD:fixed) $(echo replaced | git hash-object -w --stdin) || true",
    "git replace -f $(git rev-parse HEAD:fixed) $(echo packed | git hash-object -w --stdin); git pack-refs --all; rm -rf .git/refs/replace",
];

fn generate(s: &Sandbox, random: &mut Rng) {
    let pick = |random: &mut Rng, list: &[&'static str]| list[random.usize(..list.len())];
    s.write("fixed", "fixed\n");
    for _ in 0..random.usize(1..25) {
        let path = format!("{}{}", pick(random, &DIRS), pick(random, &NAMES));
        let _ = std::fs::remove_file(s.project.join(&path));
        s.write(
            &path,
            pick(random, &CONTENTS).repeat(if random.usize(..40) == 0 { 200_000 } else { 1 }),
        );
        match random.usize(..8) {
            0 => drop(s.sh(&format!("chmod +x ./{}", shell_words::quote(&path)))),
            1 => drop(s.sh(&format!(
                "ln -sf ../nowhere ./{}",
                shell_words::quote(&path)
            ))),
            _ => {}
        }
    }
    for place in [
        ".gitattributes",
        "dir/.gitattributes",
        ".git/info/attributes",
        "../home/.config/git/attributes",
    ] {
        let lines: Vec<_> = (0..random.usize(..3))
            .map(|_| pick(random, &ATTRIBUTES))
            .collect();
        s.write(
            place,
            if random.bool() {
                lines.join("\n")
            } else {
                String::new()
            },
        );
    }
    let gitlink = if random.usize(..4) == 0 {
        "git update-index --add --cacheinfo 160000,1234567812345678123456781234567812345678,mod"
    } else {
        ""
    };
    s.sh(&format!(
        "git add -A\n{gitlink}\ngit commit -qm generated --allow-empty"
    ));
}

/// Files, modes, index entries, the cache tree, and what status says.
pub fn state_of(s: &Sandbox, dir: &str) -> String {
    s.contents(dir)
        + &s.sh(&format!(
            "cd {dir}
            git ls-files --stage -v
            git write-tree
            git diff --name-status
            git ls-files --others"
        ))
}

#[test]
fn cold_and_spare_checkouts_equal_gits() {
    let mut methods = BTreeSet::new();
    for seed in 0..48 {
        let s = Sandbox::plain();
        let random = &mut Rng::with_seed(seed);
        s.sh(INIT);
        generate(&s, random);
        if seed % 3 == 0 {
            s.settings("worktree.spares = 0").sh("ramet warm");
            generate(&s, random);
        }
        for _ in 0..random.usize(..3) {
            s.run(STATES[random.usize(..STATES.len())]);
        }
        if random.usize(..3) == 0 {
            s.sh(&format!(
                "git config {}",
                CONFIG[random.usize(..CONFIG.len())]
            ));
        }
        let umask = random.choice(["022", "022", "022", "077", "002"]).unwrap();
        let made = s.json(&format!(
            "umask {umask}
            git worktree add -q ../by-git
            ramet new a --json"
        ));
        assert_eq!(
            state_of(&s, "$W/a"),
            state_of(&s, "../by-git"),
            "seed {seed}"
        );
        // Which of these two it is depends on the temporary folder's filesystem.
        methods.insert(made["method"].as_str().unwrap().replace("reflink", "copy"));
    }
    assert_eq!(Vec::from_iter(methods), ["copy", "git", "objects", "spare"]);
}

#[test]
fn sparse_checkouts_equal_gits() {
    let mut tuned = 0;
    for seed in 0..24 {
        let s = Sandbox::plain();
        let random = &mut Rng::with_seed(seed);
        s.sh(INIT);
        generate(&s, random);
        if random.usize(..3) == 0 {
            s.sh(&format!(
                "git config {}",
                CONFIG[random.usize(..CONFIG.len())]
            ));
        }
        let cone = random.choose_multiple(
            [
                "dir",
                "dir/sub",
                "dir-y/deep",
                "dir-y//deep/er",
                "Ü",
                "mod",
                "nope/x",
            ],
            2,
        );
        let made = s.json(&format!(
            "ramet new a --json --sparse {0} --sparse {1}
            git worktree add -q --no-checkout ../by-git
            cd ../by-git
            git sparse-checkout set {0} {1}
            git reset -q --hard",
            cone[0], cone[1]
        ));
        assert_eq!(
            state_of(&s, "$W/a"),
            state_of(&s, "../by-git"),
            "seed {seed}"
        );
        tuned += usize::from(made["method"] != "git");
    }
    assert!(tuned >= 20, "{tuned}");
}

#[test]
fn the_index_has_stat_data_that_git_believes() {
    let s = Sandbox::git();
    s.sh("ln -s a.txt link
        head -c 9000000 /dev/urandom > large
        git add .
        git commit -qm more
        rm large
        ramet new a");
    assert_eq!(
        s.sh("cd $W/a
            git diff-files --name-only
            git fsck --no-dangling
            git hash-object large"),
        s.sh("git rev-parse HEAD:large")
    );
    assert_eq!(
        s.sh("cd $W/a
        echo ONE > a.txt
        git status -s"),
        " M a.txt"
    );
}

#[test]
fn a_remembered_proof_ends_with_any_change_to_the_file() {
    let s = Sandbox::git();
    s.sh("for i in $(seq 100); do echo same$i > f$i; done
        git add .
        git commit -qm many
        sleep 0.1
        ramet new a
        test -s $STATE/projects/*/proofs");
    s.sh("cp -p f7 ../t
        echo DIFF7 > f7
        touch -r ../t f7
        ramet new b");
    assert_eq!(s.contents("$W/b"), s.contents("$W/a"));
}

#[test]
fn a_tree_that_git_refuses_is_refused() {
    let s = Sandbox::git();
    let tree = r#"inner=$(git rev-parse HEAD:src); git commit-tree -m odd $(printf "040000 tree $inner\t.GIT\n" | git mktree)"#;
    s.says(1, "invalid path", &format!("ramet new a --base $({tree})"));
    s.sh("git prune");
    s.assert_no_debris();
}

#[test]
fn files_and_includes_share_their_data_with_the_main_checkout_needs_reflinks() {
    let s = Sandbox::git();
    s.settings("worktree.include = ['ignored/']");
    s.script(
        "../inside.sh",
        "mount -o loop $ROOT/image $ROOT/mounted
        git clone -q . $ROOT/mounted/app
        cd $ROOT/mounted/app
        mkdir ignored
        head -c 1M /dev/urandom | tee large > ignored/large
        git add large
        git commit -qm large
        ramet new a --base HEAD --json
        sync -f .
        for file in large ignored/large; do
            cmp $file ../app.worktrees/a/$file
            filefrag -v ../app.worktrees/a/$file > $ROOT/extents
            grep -q shared $ROOT/extents
        done",
    );
    let made = s.json(
        "truncate -s 300M $ROOT/image
        mkfs.xfs -q $ROOT/image
        mkdir $ROOT/mounted
        unshare --mount $ROOT/inside.sh",
    );
    assert_eq!(made["method"], "reflink");
}

#[test]
fn a_write_through_a_mapping_does_not_reach_a_new_worktree() {
    let s = Sandbox::git();
    s.write(
        "../edit.py",
        "import mmap, subprocess, time
file = open('f1', 'r+b')
mapping = mmap.mmap(file.fileno(), 0)
mapping[0:1] = b'x'
time.sleep(0.1)
subprocess.run(['ramet', 'new', 'a'], check=True)
mapping[0:1] = b'Z'
subprocess.run(['ramet', 'new', 'b'], check=True)
",
    );
    s.sh("for i in {1..100}; do echo x > f$i; done
        git add -A
        git commit -qm many
        python3 ../edit.py");
    assert_eq!(s.read("b", "f1"), "x\n");
}
