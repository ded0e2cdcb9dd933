//! Nothing that was there is lost, whatever the name and whoever else is writing.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tempfile::tempdir;
use tendon_host::{Kind, OutputFile, OutputFolder, WriteError, expand_home};

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

#[test]
fn only_a_file_of_the_same_kind_is_replaced() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x");
    for (old, replaced) in [("", true), ("GIF89a old", true), ("GGUF", false), ("{}", false)] {
        fs::write(&path, old).unwrap();
        let written = OutputFile::check(&path, Kind::GIF).and_then(|out| out.write(b"GIF89a"));
        assert_eq!(written.is_ok(), replaced, "{old}");
        assert_eq!(fs::read_to_string(&path).unwrap(), if replaced { "GIF89a" } else { old });
    }
    for other in [folder.path(), Path::new("/dev/null")] {
        assert!(matches!(OutputFile::check(other, Kind::GIF), Err(WriteError::OtherKind { .. })));
    }
    fs::write(&path, "<svg xmlns=\"http://www.w3.org/2000/svg\">\n</svg>").unwrap();
    assert!(matches!(OutputFile::check(&path, Kind::PLOT), Err(WriteError::OtherKind { .. })));
}

#[test]
fn a_name_taken_during_the_work_is_left_alone() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x");
    let out = OutputFile::check(&path, Kind::GIF).unwrap();
    fs::write(&path, "a recording").unwrap();
    assert!(matches!(out.write(b"GIF89a"), Err(WriteError::OtherKind { .. })));
    assert_eq!(fs::read_to_string(&path).unwrap(), "a recording");
    assert_eq!(names(folder.path()), ["x"]);
}

#[test]
fn a_name_may_not_promise_another_format() {
    for name in ["x.mp4", "x.PDF", "x.gguf", "x.mcap", "x.gif.json"] {
        let refusal = Kind::GIF.check_extension(Path::new(name)).unwrap_err().to_string();
        assert!(refusal.ends_with("end the name with .gif"), "{refusal}");
    }
    for name in ["x.gif", "x.GIF", "x", "x.bin", "llama-2.7b"] {
        assert!(Kind::GIF.check_extension(Path::new(name)).is_ok(), "{name}");
    }
}

#[test]
fn a_place_that_cannot_work_is_found_before_the_work() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    for path in ["file/x.gif", "new/", "/proc/new/x.gif"] {
        let checked = OutputFile::check(&folder.path().join(path), Kind::GIF);
        assert!(matches!(checked, Err(WriteError::Unwritable { .. })), "{path}");
    }
    let out = OutputFile::check(&folder.path().join("a/b/x.gif"), Kind::GIF).unwrap();
    assert_eq!(names(folder.path()), ["file"], "a check makes nothing");
    out.write(b"GIF89a").unwrap();
    assert_eq!(fs::read(out.path()).unwrap(), b"GIF89a");
}

#[test]
fn links_and_permissions_are_kept() {
    let folder = tempdir().unwrap();
    let (link, file) = (folder.path().join("link"), folder.path().join("file"));
    symlink("file", &link).unwrap();
    tendon_host::write(&link, b"first").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o660)).unwrap();
    tendon_host::write(&link, b"second").unwrap();
    assert!(link.is_symlink());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o660);

    fs::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
    assert!(matches!(tendon_host::write(&link, b"third"), Err(WriteError::ReadOnly(_))));
    assert_eq!(fs::read(&file).unwrap(), b"second");
}

#[test]
fn two_writers_never_mix() {
    let folder = tempdir().unwrap();
    let out = OutputFile::check(&folder.path().join("x.gif"), Kind::GIF).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| out.begin().unwrap());
    first.file().write_all(b"GIF89a, the longer").unwrap();
    second.file().write_all(b"GIF89a").unwrap();
    first.commit().unwrap();
    second.commit().unwrap();
    assert_eq!(fs::read(out.path()).unwrap(), b"GIF89a");

    let path = folder.path().join("export");
    let [first, second] = ["first", "second"].map(|name| {
        let out = OutputFolder::begin(&path).unwrap();
        fs::write(out.partial().join(name), name).unwrap();
        out
    });
    first.commit().unwrap();
    assert!(matches!(second.commit(), Err(WriteError::Taken(_))));
    assert!(matches!(OutputFolder::begin(&path), Err(WriteError::Taken(_))));
    assert_eq!(names(&path), ["first"]);
    assert_eq!(names(folder.path()), ["export", "x.gif"]);
}

#[test]
fn only_abandoned_partials_are_cleared() {
    let folder = tempdir().unwrap();
    let make = |name| fs::File::create(folder.path().join(name)).unwrap();
    fs::create_dir_all(folder.path().join(".tendon-killed.partial/data")).unwrap();
    make(".tendon-killed2.partial");
    make(".notes.partial");
    let in_use = make(".tendon-busy.partial");
    in_use.lock().unwrap();
    drop(OutputFolder::begin(&folder.path().join("new")).unwrap());
    assert_eq!(names(folder.path()), [".notes.partial", ".tendon-busy.partial"]);
}

#[test]
fn a_leading_tilde_is_the_home_folder() {
    assert_eq!(expand_home("~/x"), std::env::home_dir().unwrap().join("x"));
    for path in ["./~/x", "~x", "x~"] {
        assert_eq!(expand_home(path), Path::new(path));
    }
}
