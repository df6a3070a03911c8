//! Where Slurm, the plugins and the test bed's own C programs are.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs};

use crate::process::stdout_of;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the test bed is in tests/testbed")
}

fn locate(variable: &str, default: &str, proof: &str) -> PathBuf {
    let dir = env::var_os(variable).map_or_else(|| repository().join(default), PathBuf::from);
    assert!(dir.join(proof).exists(), "{} has no {proof}: run `make`, or set {variable}", dir.display());
    dir.canonicalize().expect("the folder exists")
}

/// The folder that holds Slurm's `bin`, `sbin`, `lib` and `include`.
pub fn slurm_prefix() -> PathBuf {
    locate("SLURM_PREFIX", "build/slurm", "sbin/slurmctld")
}

/// The folder that holds our plugins.
pub fn plugin_dir() -> PathBuf {
    locate("BALANCED_PLUGINS", "build/plugins", "sched_balanced.so")
}

/// Slurm's release as year and month, such as `(24, 11)`.
pub fn slurm_release() -> (u32, u32) {
    let text = stdout_of(Command::new(slurm_prefix().join("sbin/slurmctld")).arg("-V"));
    let mut numbers = text.split([' ', '.']).filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).unwrap_or_else(|| panic!("no release in {text:?}"))
}

/// Finds a program of the system's, also where an ordinary user's `PATH` does not look.
pub(crate) fn system_program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin".into(), "/usr/local/sbin".into()])
        .map(|dir| dir.join(name))
        .find(|program| program.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed"))
}

pub(crate) fn faketime_library() -> PathBuf {
    [format!("/usr/lib/{}-linux-gnu", env::consts::ARCH), "/usr/lib64".into(), "/usr/lib".into()]
        .iter()
        .map(|dir| Path::new(dir).join("faketime/libfaketimeMT.so.1"))
        .find(|library| library.exists())
        .expect("libfaketime is not installed")
}

/// A file or folder under `target/` that `make` creates once for each `key`.
pub(crate) fn cached(name: &str, key: impl Hash, make: impl FnOnce(&Path)) -> PathBuf {
    static MAKING: Mutex<()> = Mutex::new(());
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let cache = repository().join("target/testbed");
    let path = cache.join(format!("{name}-{:016x}", hasher.finish()));
    if path.exists() {
        return path;
    }
    let _one_at_a_time = MAKING.lock();
    if !path.exists() {
        fs::create_dir_all(&cache).expect("create the cache folder");
        let scratch = tempfile::tempdir_in(&cache).expect("create a folder in the cache");
        let fresh = scratch.path().join(name);
        make(&fresh);
        // Losing a race to another process is as good as winning it.
        let moved = fs::rename(&fresh, &path);
        assert!(path.exists(), "cannot create {}: {moved:?}", path.display());
    }
    path
}

fn compile(name: &str, source: &str, flags: &[String], version: impl Hash) -> PathBuf {
    cached(name, (source, flags, version), |output| {
        let file = output.with_extension("c");
        fs::write(&file, source).expect("write the C source");
        let mut compiler = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        stdout_of(
            compiler.args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).arg(output).arg(file).args(flags),
        );
    })
}

pub(crate) fn keeper() -> PathBuf {
    compile("keeper", include_str!("../c/keeper.c"), &[], ())
}

pub(crate) fn identity_library() -> PathBuf {
    compile("identity", include_str!("../c/identity.c"), &["-shared".into(), "-fPIC".into()], ())
}

pub(crate) fn spy_library() -> PathBuf {
    compile("spy", include_str!("../c/spy.c"), &["-shared".into(), "-fPIC".into(), "-ldl".into()], ())
}

pub(crate) fn driver() -> PathBuf {
    let prefix = slurm_prefix().display().to_string();
    let flags = [
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib"),
        format!("-Wl,-rpath,{prefix}/lib"),
        "-lslurm".into(),
    ];
    let version = fs::read(format!("{prefix}/include/slurm/slurm_version.h")).expect("Slurm's headers");
    compile("driver", include_str!("../c/driver.c"), &flags, version)
}
