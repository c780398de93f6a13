//! Mounts, a disk that is away or full, and a power cut.

use crate::support::Sandbox;

/// Unmounts whatever a test has mounted in its sandbox, however the test ends.
struct Mounts<'a>(&'a Sandbox);

impl Drop for Mounts<'_> {
    fn drop(&mut self) {
        self.0.run("cut -d' ' -f5 /proc/self/mountinfo | grep \"^$ROOT/\" | sort -r | xargs -r umount --lazy");
    }
}

/// Puts a copy of the project on a new ext4 image.
const ON_AN_IMAGE: &str = "truncate -s 64M $ROOT/image
    mkfs.ext4 -q -m 0 $ROOT/image
    mkdir $ROOT/disk
    mount -o loop $ROOT/image $ROOT/disk
    cp -a $P $ROOT/disk/app";
/// Enters that project, with the state folder on the image too.
const ENTER: &str = "export XDG_STATE_HOME=$ROOT/disk/state\ncd $ROOT/disk/app";

#[test]
fn nothing_that_is_mounted_in_a_worktree_is_deleted_or_copied_needs_mounts() {
    let s = Sandbox::git();
    let _mounts = Mounts(&s);
    s.sh("mkdir $ROOT/data
        echo precious > $ROOT/data/set
        ramet new a
        ramet new b --provider copy
        mkdir $W/a/ignored $W/b/data
        mount --bind $ROOT/data $W/a/ignored
        mount --bind $ROOT/data $W/b/data");
    s.says(3, "is mounted at", "ramet remove --discard a");
    s.says(3, "is mounted at", "ramet remove --discard b");

    s.sh("umount $W/a/ignored
        ramet remove a
        ramet gc
        mount --bind $ROOT/data $W/.ramet-trees/trash-*/ignored");
    s.run("ramet gc --empty-trash");
    assert_eq!(s.sh("cat $ROOT/data/set"), "precious");
}

#[test]
fn a_root_on_a_mount_of_its_own_works_and_may_be_away_needs_mounts() {
    let s = Sandbox::git();
    let _mounts = Mounts(&s);
    s.settings("worktree.root = '.ramet/worktrees'");
    let mount = "mount --bind $ROOT/volume .ramet/worktrees";
    s.sh(&format!(
        "mkdir -p $ROOT/volume .ramet/worktrees
        {mount}
        echo idea > $(ramet new a)/notes
        ramet remove --discard a
        ramet restore a
        umount --lazy .ramet/worktrees
        ramet gc"
    ));
    s.says(3, "not mounted", "ramet new a");
    s.says(3, "not mounted", "ramet remove --discard a");
    assert_eq!(
        s.sh(&format!("{mount}\ngit -C $(ramet new a) status -s")),
        "?? notes"
    );
}

#[test]
fn a_full_disk_does_not_block_a_removal_needs_mounts() {
    let s = Sandbox::git();
    let _mounts = Mounts(&s);
    s.sh(&format!(
        "{ON_AN_IMAGE}
        {ENTER}
        a=$(ramet new a)
        echo idea > $a/notes
        fails dd if=/dev/zero of=$a/big.log bs=1M status=none
        sync -f .
        fails dd if=/dev/zero of=$a/rest.log bs=1k status=none
        ramet remove --discard a
        ramet gc --empty-trash
        ramet new a"
    ));
}

#[test]
fn a_power_cut_loses_nothing_that_was_on_disk_needs_mounts() {
    let s = Sandbox::git();
    let _mounts = Mounts(&s);
    s.commit(&[("long", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")]);
    s.sh(&format!(
        "{ON_AN_IMAGE}
        {ENTER}
        echo precious > $(ramet new copied --provider copy)/notes
        echo precious > $(ramet new copied-back --provider copy)/notes
        echo precious > $(ramet new back)/notes
        ramet remove --discard copied-back back
        echo 10 >> $(ramet new applied)/long
        sed -i 1s/1/mine/ long
        git -C $(ramet new committed) commit -q --allow-empty -m work
        ramet gc
        sync -f .
        ramet restore copied-back
        ramet restore back
        ramet apply applied
        ramet remove --discard copied committed
        ramet new fresh
        # The journal gets every rename and deletion, but no data that nobody has flushed.
        touch $ROOT/disk/last
        sync $ROOT/disk/last
        cp --sparse=always $ROOT/image $ROOT/cut
        cd /
        umount --lazy $ROOT/disk
        mount -o loop $ROOT/cut $ROOT/disk"
    ));
    let after = s.sh(&format!(
        "{ENTER}
        git log --all >/dev/null
        git gc -q
        ramet path fresh >/dev/null
        cat $(ramet restore copied)/notes
        cat $(ramet path copied-back)/notes
        git -C $(ramet path back) status -s
        git -C $(ramet restore committed) log -1 --format=%s
        xargs < long"
    ));
    assert_eq!(
        after,
        "precious\nprecious\n?? notes\nwork\nmine 2 3 4 5 6 7 8 9 10"
    );
}
