//! Libraries in C, which the C compiler builds with frame pointers, as some systems build their libc.

#![cfg(target_env = "gnu")]

use std::ffi::{CString, c_void};
use std::path::Path;
use std::process::Command;

/// Its one function computes for so many steps, and then sleeps for so many nanoseconds.
pub struct Library(CString);

impl Library {
    /// `name` is that of the inner function which does the work.
    pub fn build(folder: &Path, name: &str) -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/library.c");
        let file = folder.join(format!("lib{name}.so"));
        let mut compile = Command::new("cc");
        compile.args([
            "-O2",
            "-shared",
            "-fPIC",
            "-fno-omit-frame-pointer",
            "-mno-omit-leaf-frame-pointer",
        ]);
        compile.arg(format!("-DMARK={}", name.as_bytes()[0]));
        compile.arg(format!("-DINNER={name}")).arg(source).arg("-o").arg(&file);
        assert!(compile.status().unwrap().success());
        Self(CString::new(file.to_str().unwrap()).unwrap())
    }

    /// Loads it, calls it, and unloads it.
    #[inline(always)]
    pub fn call(&self, steps: i64, sleep_ns: i64) {
        // SAFETY: the library is ours, and has that function.
        unsafe {
            let library = libc::dlopen(self.0.as_ptr(), libc::RTLD_NOW);
            let work = libc::dlsym(library, c"work".as_ptr());
            assert!(!library.is_null() && !work.is_null());
            std::mem::transmute::<*mut c_void, extern "C" fn(i64, i64) -> i64>(work)(
                steps, sleep_ns,
            );
            assert_eq!(libc::dlclose(library), 0);
        }
    }
}
