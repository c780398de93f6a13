//! ramet beside git and its peers. Run it with `scripts/bench`.

mod databases;
mod interfaces;
mod lab;
mod resources;
mod servers;
mod services;
mod soak;
mod systems;
mod trees;
mod wiring;

use lab::Lab;

type Section = (&'static str, fn(&mut Lab));

const SECTIONS: [Section; 20] = [
    ("small", trees::small),
    ("django", trees::django),
    ("linux", trees::linux),
    ("reflink", trees::reflink),
    ("includes", trees::includes),
    ("shapes", trees::shapes),
    ("many", interfaces::many),
    ("interfaces", interfaces::front_ends),
    ("daemon", interfaces::daemon),
    ("systems", systems::all),
    ("resources", resources::speed),
    ("listing", trees::listing),
    ("services", services::processes),
    ("compose", services::compose),
    ("wiring", wiring::all),
    ("gigabyte", databases::large),
    ("tables", databases::wide),
    ("other-databases", databases::others),
    ("soak", soak::lifecycle),
    ("data-soak", soak::data),
];

/// A project of 20 files.
const SMALL: &str = "git init -q -b main; for i in $(seq 19); do echo $i > f$i; done; printf '.env\\nnode_modules\\n' > .gitignore; git add .; git commit -qm files; sleep 1; git status -s";
const CLEAR: &str = "ramet remove --discard x; ramet gc --empty-trash";

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let mut lab = Lab::open();
    let mut failed = false;
    for (_, section) in SECTIONS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        // A section that fails has said why, and the others are still worth having.
        failed |=
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| section(&mut lab))).is_err();
    }
    lab.write_chart();
    lab.sh("rm -rf $B/work");
    assert!(!failed, "a section failed");
}
