//! The built-in providers beside each system's own commands, on Django's files.

use crate::CLEAR;
use crate::lab::{Lab, run};

/// A name, how to make the project, how to make a worktree by hand, and how to check and remove that.
const SYSTEMS: [[&str; 4]; 5] = [
    [
        "jj",
        "jj git init --no-colocate; jj commit -m tree",
        "jj workspace add ../hand",
        "jj -R ../hand status && jj workspace forget hand",
    ],
    [
        "hg",
        "hg init; hg commit -qAm tree -u bench",
        "hg --config extensions.share= share . ../hand",
        "hg -R ../hand status",
    ],
    [
        "svn",
        "svnadmin create ../repo; svn import -qm tree . file://$B/work/repo; rm -r ./*; svn checkout -q file://$B/work/repo .",
        "svn checkout -q file://$B/work/repo ../hand",
        "svn status ../hand",
    ],
    [
        "fossil",
        "fossil init ../repo.fossil; fossil open --force ../repo.fossil; fossil add .; fossil commit --no-warnings -m tree",
        "fossil open ../repo.fossil --workdir ../hand --nosync",
        "fossil changes --differ --chdir ../hand && fossil close --chdir ../hand",
    ],
    ["copy", "true", "cp -a . ../hand", "true"],
];

pub fn all(lab: &mut Lab) {
    const TARGET: &str = "at most 1.1 times, plus 20 ms";
    for [name, init, create, remove] in SYSTEMS {
        lab.project(
            name,
            &format!("git -C $B/sources/django archive HEAD | tar -x; {init}"),
        );
        let create = create.replace("$B", &lab.env["B"]);
        let remove = format!("{remove} && rm -rf ../hand");
        let new = format!("ramet new x --provider {name}");
        let creates = vec![
            run("ramet", &new).after(CLEAR),
            run("by hand", &create).after(&remove),
        ];
        lab.compare(
            &format!("{name}: create"),
            if name == "svn" { "2×" } else { TARGET },
            5,
            creates,
        );
        let removals = vec![
            run("ramet", "ramet remove x")
                .before(format!("{new}; sleep 1"))
                .after("ramet gc --empty-trash"),
            run("by hand", remove)
                .before(create + "; sleep 1")
                .after("true"),
        ];
        lab.compare(&format!("{name}: check and remove"), TARGET, 3, removals);
    }
}
