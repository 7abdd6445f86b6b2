//! The shipped PTX, which the driver compiles for its GPU.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::Arc;

use cudarc::driver::result::module;
use cudarc::driver::sys;
use cudarc::driver::sys::CUjit_option::{
    CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
};

use super::context::Context;
use crate::{Error, Result};

macro_rules! ptx {
    ($($name:literal),*) => {
        [$(concat!(include_str!(concat!("../../cuda/ptx/", $name, ".ptx")), "\0")),*]
    };
}

/// Each ends with the zero byte that the driver looks for.
const MODULES: [&str; 9] =
    ptx!("digest", "elementwise", "layout", "loss", "norm", "pool", "product", "softmax", "sums");

/// Every kernel, loaded on one GPU.
pub struct Program {
    context: Arc<Context>,
    modules: Vec<sys::CUmodule>,
    kernels: HashMap<&'static str, sys::CUfunction>,
}

// SAFETY: the driver's functions are thread-safe, and the handles never change.
unsafe impl Send for Program {}
// SAFETY: as above.
unsafe impl Sync for Program {}

impl Program {
    pub fn load(context: &Arc<Context>) -> Result<Self> {
        let mut program =
            Self { context: context.clone(), modules: Vec::new(), kernels: HashMap::new() };
        for ptx in MODULES {
            let module = compile(context, ptx)?;
            program.modules.push(module);
            for name in entries(ptx) {
                let symbol = CString::new(name).expect("a kernel's name holds no zero byte");
                // SAFETY: the module was loaded just now.
                let kernel = context.call(format_args!("load kernel {name}"), || unsafe {
                    module::get_function(module, symbol)
                })?;
                program.kernels.insert(name, kernel);
            }
        }
        Ok(program)
    }

    pub fn kernel(&self, name: &str) -> sys::CUfunction {
        self.kernels[name]
    }
}

/// Has the driver compile one module. A failure comes with the log of the driver's compiler.
fn compile(context: &Context, ptx: &str) -> Result<sys::CUmodule> {
    let mut log = [0_u8; 8192];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // A number is passed in place of a pointer. The log's last byte stays zero.
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1)];
    let mut module = null_mut();
    // SAFETY: the text ends with a zero byte, and each of the two options has its value.
    let outcome = context.call("compile the kernels", || unsafe {
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), 2, options, values).result()
    });
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    match outcome {
        Err(Error::Device(message)) if !log.is_empty() => {
            Err(Error::Device(format!("{message}\nThe driver's JIT log:\n{}", log.trim_end())))
        }
        _ => outcome.map(|()| module),
    }
}

fn entries(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.split(".entry ").skip(1).filter_map(|rest| Some(rest.split_once('(')?.0))
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.context.finish();
        for &module in &self.modules {
            // SAFETY: none of its kernels is running, and none will be launched.
            let _ = self.context.call("unload the kernels", || unsafe { module::unload(module) });
        }
    }
}
