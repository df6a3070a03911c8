//! With the `plugin` feature, generates bindings from a configured Slurm tree and compiles the C helpers.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "plugin")]
    if let Err(fault) = plugin::build() {
        println!("cargo::error={}", fault.to_string().trim().replace('\n', " "));
    }
}

#[cfg(feature = "plugin")]
mod plugin {
    use std::{env, error::Error, path::Path, process::Command};

    use bindgen::callbacks::{ItemInfo, MacroParsingBehavior, ParseCallbacks};

    /// Leaves macros out, and gives the constants that stand for them their names.
    #[derive(Debug)]
    struct Constants;

    impl ParseCallbacks for Constants {
        fn will_parse_macro(&self, _: &str) -> MacroParsingBehavior {
            MacroParsingBehavior::Ignore
        }

        fn item_name(&self, item: ItemInfo) -> Option<String> {
            item.name.strip_prefix("K_").map(str::to_owned)
        }
    }

    pub fn build() -> Result<(), Box<dyn Error>> {
        println!("cargo::rerun-if-env-changed=SLURM_TREE");
        let tree = env::var("SLURM_TREE").map_err(|_| "the plugin feature needs SLURM_TREE; run make")?;
        for input in ["c_shim", "slurm_headers", &format!("{tree}/config.h")] {
            println!("cargo::rerun-if-changed={input}");
        }
        let inspection = Command::new("slurm_headers/inspect-tree.sh").args([&tree, "includes"]).output()?;
        if !inspection.status.success() {
            return Err(String::from_utf8_lossy(&inspection.stderr).into());
        }
        let folders = String::from_utf8(inspection.stdout)?;
        let includes: Vec<_> = folders.lines().flat_map(|folder| ["-isystem", folder]).collect();

        bindgen::builder()
            .header("slurm_headers/constants.h")
            .clang_args(&includes)
            .allowlist_file(
                r"(.*/)?(slurm|src/(common|interfaces|slurmctld|stepmgr)|c_shim|slurm_headers)/\w+\.h",
            )
            .parse_callbacks(Box::new(Constants))
            .generate_comments(false)
            .derive_debug(false)
            .derive_default(true)
            .layout_tests(false)
            .formatter(bindgen::Formatter::None)
            .generate()?
            .write_to_file(Path::new(&env::var("OUT_DIR")?).join("slurm.rs"))?;

        let mut helpers = cc::Build::new();
        for flag in includes {
            helpers.flag(flag);
        }
        helpers.files(["c_shim/accessors.c", "c_shim/releases.c"]).try_compile("balanced_helpers")?;
        Ok(())
    }
}
