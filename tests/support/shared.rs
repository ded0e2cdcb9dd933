//! Other people's data, which lies beside the repository and not in it.

use std::path::{Path, PathBuf};

/// `None` skips the test, unless `TENDON_REQUIRE_SHARED` is 1.
pub fn shared(name: &str) -> Option<PathBuf> {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let repository = folders.find(|folder| folder.join("Cargo.lock").exists()).unwrap();
    let path = repository.join("../shared").join(name);
    if !path.exists() {
        assert!(std::env::var("TENDON_REQUIRE_SHARED").as_deref() != Ok("1"), "no {path:?}");
        eprintln!("skipped: {path:?} is missing");
    }
    path.exists().then_some(path)
}
