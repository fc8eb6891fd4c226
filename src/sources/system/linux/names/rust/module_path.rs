//! Finds the crate and the module that a Rust file is, by where Cargo expects it.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::read_text;

/// In these, each file or folder is a crate of that name.
const FOLDERS_OF_CRATES: [&str; 4] = ["src/bin", "examples", "tests", "benches"];

#[derive(Deserialize)]
struct CargoManifest {
    package: CargoTarget,
    #[serde(default)]
    lib: CargoTarget,
    #[serde(default)]
    bin: Vec<CargoTarget>,
    #[serde(default)]
    example: Vec<CargoTarget>,
    #[serde(default)]
    test: Vec<CargoTarget>,
    #[serde(default)]
    bench: Vec<CargoTarget>,
}

#[derive(Default, Deserialize)]
struct CargoTarget {
    name: Option<String>,
    path: Option<PathBuf>,
}

/// A file that is in no package is taken for a crate of its own.
pub(super) fn of(file: &Path) -> Option<String> {
    let in_package = file.ancestors().skip(1).find_map(|folder| {
        let manifest: CargoManifest =
            toml::from_str(&read_text(&folder.join("Cargo.toml"))?).ok()?;
        manifest.module_of(file.strip_prefix(folder).ok()?)
    });
    let path = in_package.or_else(|| modules(Path::new(file.file_name()?)))?;
    Some(path.replace('-', "_"))
}

impl CargoManifest {
    /// `file` is relative to the package.
    fn module_of(&self, file: &Path) -> Option<String> {
        let targets = [&self.bin, &self.example, &self.test, &self.bench];
        let mut targets = targets.into_iter().flatten();
        if let Some(target) = targets.find(|target| target.path.as_deref() == Some(file)) {
            return target.name.clone();
        }
        if let Some(rest) =
            FOLDERS_OF_CRATES.iter().find_map(|folder| file.strip_prefix(folder).ok())
        {
            return modules(rest);
        }
        let package = self.package.name.as_ref()?;
        if file == Path::new("src/main.rs") {
            return Some(package.clone());
        }
        let library = self.lib.name.as_ref().unwrap_or(package);
        let root = self.lib.path.as_deref().unwrap_or(Path::new("src/lib.rs"));
        if file == root {
            return Some(library.clone());
        }
        Some(format!("{library}::{}", modules(file.strip_prefix(root.parent()?).ok()?)?))
    }
}

/// `a/b.rs`, `a/b/mod.rs` and `a/b/main.rs` are all `a::b`.
fn modules(file: &Path) -> Option<String> {
    let path = file.to_str()?.strip_suffix(".rs")?;
    let path = path.strip_suffix("/mod").or(path.strip_suffix("/main")).unwrap_or(path);
    Some(path.replace('/', "::"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_the_module_that_cargo_takes_it_for() {
        let folder = tempfile::tempdir().unwrap();
        let manifest = r#"
            package = { name = "my-shop", version.workspace = true }
            bin = [{ name = "till", path = "tools/main.rs" }]
        "#;
        std::fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
        for (file, module) in [
            ("src/main.rs", "my_shop"),
            ("src/lib.rs", "my_shop"),
            ("src/cart/mod.rs", "my_shop::cart"),
            ("src/cart/tax.rs", "my_shop::cart::tax"),
            ("src/bin/re-stock.rs", "re_stock"),
            ("examples/sale/main.rs", "sale"),
            ("examples/sale/prices.rs", "sale::prices"),
            ("tools/main.rs", "till"),
            ("scripts/once.rs", "once"),
        ] {
            assert_eq!(of(&folder.path().join(file)).unwrap(), module);
        }
    }
}
