//! Kerberos through MIT's GSSAPI library, which is loaded on first use so that the binary also
//! starts on a host without it. Every call may block on a file or on the KDC.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

const LIBRARY: &str = "libgssapi_krb5.so.2";
const CONTINUE_NEEDED: u32 = 1;
const ERROR_BITS: u32 = 0xffff_0000;
const INDEFINITE: u32 = u32::MAX;
const MUTUAL_AND_INTEGRITY: u32 = 2 | 32;
/// 1.2.840.113554.1.2.2, and below it the name type of a principal.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

type Handle = *mut c_void;
type Status = *mut u32;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// A counted array, which is the layout of both a set of OIDs and a credential store.
#[repr(C)]
struct Counted<Count, T> {
    count: Count,
    elements: *const T,
}

macro_rules! library {
    ($(fn $name:ident($($argument:ty),*);)*) => {
        struct Library {
            $($name: unsafe extern "C" fn(Status, $($argument),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: loading runs only the system library's own initialisers. The signatures are
            // those of gssapi.h and gssapi_ext.h, and the library stays loaded beside the pointers.
            unsafe {
                let loaded = libloading::Library::new(LIBRARY)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

library! {
    fn gss_import_name(*const Buffer, *const Oid, *mut Handle);
    fn gss_display_name(Handle, *mut Buffer, *mut Handle);
    fn gss_acquire_cred_from(Handle, u32, *const Counted<usize, Oid>, c_int, *const Counted<u32, [*const c_char; 2]>, *mut Handle, *mut Handle, *mut u32);
    fn gss_init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut Handle, *mut Buffer, *mut u32, *mut u32);
    fn gss_accept_sec_context(*mut Handle, Handle, *const Buffer, Handle, *mut Handle, *mut Handle, *mut Buffer, *mut u32, *mut u32, *mut Handle);
    fn gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    fn gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    fn gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    fn gss_release_buffer(*mut Buffer);
    fn gss_release_name(*mut Handle);
    fn gss_release_cred(*mut Handle);
    fn gss_delete_sec_context(*mut Handle, *mut Buffer);
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

impl Library {
    fn get() -> io::Result<&'static Self> {
        static LOADED: OnceLock<Option<Library>> = OnceLock::new();
        let missing = || {
            io::Error::other(format!(
                "Kerberos needs {LIBRARY}, which is not installed (Debian: libgssapi-krb5-2)"
            ))
        };
        LOADED.get_or_init(|| load().ok()).as_ref().ok_or_else(missing)
    }

    /// Makes a call that may fill a buffer. Gives those bytes, and whether the exchange goes on.
    fn call(&self, call: impl FnOnce(Status, *mut Buffer) -> u32) -> io::Result<(Vec<u8>, bool)> {
        let (major, minor, output) = self.collect(call);
        if major & ERROR_BITS == 0 {
            return Ok((output, major & CONTINUE_NEEDED != 0));
        }
        // The mechanism's own code says far more than the general one, when there is one.
        let (code, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        // SAFETY: both pointers from `collect` are valid for the call, and the OID may be null.
        let (.., text) = self.collect(|minor, text| unsafe {
            (self.gss_display_status)(minor, code, kind, null(), &mut 0, text)
        });
        Err(io::Error::other(format!("Kerberos: {}", String::from_utf8_lossy(&text).trim_end_matches('\0'))))
    }

    fn collect(&self, call: impl FnOnce(Status, *mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let mut minor = 0;
        let mut buffer = Buffer { length: 0, value: null() };
        let major = call(&raw mut minor, &raw mut buffer);
        if buffer.value.is_null() {
            return (major, minor, Vec::new());
        }
        // SAFETY: the library filled the buffer with `length` bytes of its own, which are released once.
        let bytes = unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &raw mut buffer);
            bytes
        };
        (major, minor, bytes)
    }
}

/// One side of one authentication. Each handle is null until the library has made it.
pub struct SecurityContext {
    library: &'static Library,
    own_name: Handle,
    peer_name: Handle,
    credentials: Handle,
    context: Handle,
    is_client: bool,
}

// SAFETY: the library's objects may move between threads, and `&mut self` keeps them to one at a time.
unsafe impl Send for SecurityContext {}

impl SecurityContext {
    /// Logs in from the keytab. The ticket is kept in memory for later connections, and the library
    /// replaces it from the keytab once half of its life has passed.
    pub fn client(principal: &str, keytab: &Path, server: &str) -> io::Result<Self> {
        let cache = format!("MEMORY:flumen-{principal}");
        let mut context = Self::with_credentials(
            principal,
            &[("client_keytab", keytab.as_os_str().as_bytes()), ("ccache", cache.as_bytes())],
            true,
        )?;
        context.peer_name = context.import_name(server)?;
        Ok(context)
    }

    pub fn server(principal: &str, keytab: &Path) -> io::Result<Self> {
        Self::with_credentials(principal, &[("keytab", keytab.as_os_str().as_bytes())], false)
    }

    fn with_credentials(principal: &str, store: &[(&str, &[u8])], is_client: bool) -> io::Result<Self> {
        let library = Library::get()?;
        let mut this = Self {
            library,
            own_name: null_mut(),
            peer_name: null_mut(),
            credentials: null_mut(),
            context: null_mut(),
            is_client,
        };
        this.own_name = this.import_name(principal)?;
        let texts = store
            .iter()
            .map(|&(key, value)| Ok([CString::new(key)?, CString::new(value)?]))
            .collect::<io::Result<Vec<_>>>()?;
        let pairs: Vec<_> = texts.iter().map(|pair| pair.each_ref().map(|text| text.as_ptr())).collect();
        let store = Counted { count: pairs.len() as u32, elements: pairs.as_ptr() };
        let kerberos = Oid::of(KERBEROS);
        let mechanisms = Counted { count: 1, elements: &raw const kerberos };
        let usage = if is_client { 1 } else { 2 };
        // SAFETY: the name is live, all that the pointers lead to outlives the call, and the last two outputs are optional.
        library.call(|minor, _| unsafe {
            (library.gss_acquire_cred_from)(
                minor,
                this.own_name,
                INDEFINITE,
                &mechanisms,
                usage,
                &store,
                &raw mut this.credentials,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(this)
    }

    fn import_name(&self, principal: &str) -> io::Result<Handle> {
        let text = Buffer::of(principal.as_bytes());
        let name_type = Oid::of(PRINCIPAL_NAME);
        let mut name = null_mut();
        // SAFETY: the inputs outlive the call, which copies them.
        self.library.call(|minor, _| unsafe {
            (self.library.gss_import_name)(minor, &text, &name_type, &raw mut name)
        })?;
        Ok(name)
    }

    /// Takes the peer's token. Gives ours, and whether another is expected from the peer.
    pub fn step(&mut self, token: &[u8]) -> io::Result<(Vec<u8>, bool)> {
        let library = self.library;
        let input = Buffer::of(token);
        let kerberos = Oid::of(KERBEROS);
        let (context, peer) = (&raw mut self.context, &raw mut self.peer_name);
        // SAFETY: the handles are live or null as each call allows, the inputs outlive the call, and
        // every null is an optional argument.
        library.call(|minor, output| unsafe {
            if self.is_client {
                (library.gss_init_sec_context)(
                    minor,
                    self.credentials,
                    context,
                    *peer,
                    &kerberos,
                    MUTUAL_AND_INTEGRITY,
                    0,
                    null_mut(),
                    &input,
                    null_mut(),
                    output,
                    null_mut(),
                    null_mut(),
                )
            } else {
                (library.gss_accept_sec_context)(
                    minor,
                    context,
                    self.credentials,
                    &input,
                    null_mut(),
                    peer,
                    null_mut(),
                    output,
                    null_mut(),
                    null_mut(),
                    null_mut(),
                )
            }
        })
    }

    /// Signs a message, and does not encrypt it.
    pub fn wrap(&mut self, message: &[u8]) -> io::Result<Vec<u8>> {
        // SAFETY: the library checks the context, and the input outlives the call.
        let wrapped = self.library.call(|minor, output| unsafe {
            (self.library.gss_wrap)(minor, self.context, 0, 0, &Buffer::of(message), null_mut(), output)
        });
        Ok(wrapped?.0)
    }

    pub fn unwrap(&mut self, token: &[u8]) -> io::Result<Vec<u8>> {
        // SAFETY: as in `wrap`.
        let message = self.library.call(|minor, output| unsafe {
            (self.library.gss_unwrap)(minor, self.context, &Buffer::of(token), output, null_mut(), null_mut())
        });
        Ok(message?.0)
    }

    pub fn peer(&mut self) -> io::Result<String> {
        // SAFETY: the library checks the name, and the last output is optional.
        let name = self.library.call(|minor, text| unsafe {
            (self.library.gss_display_name)(minor, self.peer_name, text, null_mut())
        });
        Ok(String::from_utf8_lossy(&name?.0).into_owned())
    }
}

impl Drop for SecurityContext {
    fn drop(&mut self) {
        // SAFETY: each handle is ours alone and is released once. The library passes over a null one.
        unsafe {
            (self.library.gss_delete_sec_context)(&mut 0, &raw mut self.context, null_mut());
            (self.library.gss_release_cred)(&mut 0, &raw mut self.credentials);
            (self.library.gss_release_name)(&mut 0, &raw mut self.peer_name);
            (self.library.gss_release_name)(&mut 0, &raw mut self.own_name);
        }
    }
}

/// Points the library at a `krb5.conf`, which only the environment can do. Does nothing once the
/// process has a second thread.
pub fn use_configuration(path: &str) {
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        // SAFETY: there is no other thread that could be reading the environment.
        unsafe { std::env::set_var("KRB5_CONFIG", path) };
    }
}
