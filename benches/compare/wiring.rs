//! What wiring and the audit add to a create, and whether that grows with the tree.

use crate::lab::{Lab, run};
use crate::{CLEAR, SMALL};

/// Gives 50 packages a dotenv file of 20 lines each, and a file of the same text that is only copied.
const PACKAGES: &str = r#"
    printf '.env\nplain.txt\n' >> .git/info/exclude
    for i in {1..50}; do
        mkdir -p packages/p$i
        seq -f "SETTING_%g=value" 17 > packages/p$i/.env
        printf 'PORT=4000\nAPI_URL=http://localhost:4000/v1\nORIGINS=http://127.0.0.1:4000,https://example.com\n' >> packages/p$i/.env
        cp packages/p$i/.env packages/p$i/plain.txt
    done
"#;
const IGNORED_FILES: &str =
    "mkdir -p node_modules/{1..2000}; for d in node_modules/*; do touch $d/{1..100}; done";

pub fn all(lab: &mut Lab) {
    lab.project("wiring", SMALL);
    lab.sh(PACKAGES);
    compare(lab, "20 files", "true", 31);

    lab.sh(IGNORED_FILES);
    compare(lab, "200,000 ignored files", "true", 31);

    lab.clone_of("linux", "wiring-linux");
    lab.sh(PACKAGES);
    compare(lab, "Linux, from a spare", "ramet warm; sync -f .", 5);
}

fn compare(lab: &mut Lab, tree: &str, prepare: &str, rounds: usize) {
    let including = |name, file: &str| {
        let settings = format!(
            "worktree.spares = 0\n\
             worktree.include = [\"/packages/*/{file}\"]\n\
             resources.web = {{ type = \"port\", from = 4000, env = false }}"
        );
        let write_settings = format!("echo '{settings}' > ~/.config/ramet/settings.toml");
        run(name, "ramet new x")
            .before(format!("{write_settings}; {prepare}"))
            .after(CLEAR)
    };
    lab.compare(
        &format!("`new` with 50 dotenv files: {tree}"),
        "at most 10 ms more",
        rounds,
        vec![
            including("ramet", ".env"),
            including("with 50 plain files", "plain.txt"),
        ],
    );
}
