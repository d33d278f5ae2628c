//! Lets each Kafka client have a Kerberos login of its own, and keeps its tickets fresh.
//!
//! librdkafka authenticates through Cyrus SASL, which takes the default tickets of the calling thread.
//! Neither has a setting for others. A client has a thread for each broker, so the two functions here
//! take the place of Cyrus's when librdkafka is linked, and point that thread at the client's
//! [`Tickets`] before they pass the call on. The client names those as JSON in `sasl.username`, which
//! Kerberos does not use.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};

use super::gssapi::Tickets;

const SASL_OK: c_int = 0;
const SASL_FAIL: c_int = -1;
const SASL_CB_LIST_END: c_ulong = 0;
const SASL_CB_AUTHNAME: c_ulong = 0x4002;
/// Far from Cyrus's own results.
const LOGIN_FAILED: c_int = -1000;
const NO_MODULE: &str =
    "Kerberos needs Cyrus SASL's GSSAPI module, which is not installed (Debian: libsasl2-modules-gssapi-mit)";

type Text = *const c_char;
type ClientNew = unsafe extern "C" fn(Text, Text, Text, Text, *const Callback, c_uint, *mut c_void) -> c_int;
type ErrorText = unsafe extern "C" fn(c_int, Text, *mut Text) -> Text;

#[repr(C)]
struct Callback {
    id: c_ulong,
    /// This is its type if it gives a name. No other is called here.
    function: Option<unsafe extern "C" fn(*mut c_void, c_int, *mut Text, *mut c_uint) -> c_int>,
    context: *mut c_void,
}

unsafe extern "C" {
    fn sasl_global_listmech() -> *const Text;
}

/// Nothing in Rust calls them, so a linker that reads each archive once could pass them over.
#[used]
static REPLACEMENTS: (ClientNew, ErrorText) = (sasl_client_new, sasl_errstring);

thread_local! {
    /// Why this thread's last login failed.
    static FAILURE: RefCell<CString> = RefCell::default();
}

/// Begins the authentication of one connection.
#[unsafe(no_mangle)]
unsafe extern "C" fn sasl_client_new(
    service: Text,
    host: Text,
    local_address: Text,
    remote_address: Text,
    callbacks: *const Callback,
    flags: c_uint,
    connection: *mut c_void,
) -> c_int {
    // SAFETY: the caller passes its callbacks as sasl.h lays them out.
    let user = unsafe { user_name(callbacks) };
    if let Some(tickets) = user.and_then(|user| serde_json::from_slice(&user).ok())
        && let Err(cause) = prepare(&tickets)
    {
        FAILURE.set(CString::new(cause).unwrap_or_default());
        return LOGIN_FAILED;
    }
    // SAFETY: the symbol is Cyrus's function of this type, or null, and it gets the caller's own arguments.
    unsafe {
        match transmute::<*mut c_void, Option<ClientNew>>(original(c"sasl_client_new")) {
            Some(new) => new(service, host, local_address, remote_address, callbacks, flags, connection),
            None => SASL_FAIL,
        }
    }
}

/// Puts a result in words. librdkafka copies them at once into the error that it reports.
#[unsafe(no_mangle)]
unsafe extern "C" fn sasl_errstring(result: c_int, languages: Text, language: *mut Text) -> Text {
    if result == LOGIN_FAILED {
        return FAILURE.with_borrow(|cause| cause.as_ptr());
    }
    // SAFETY: as in `sasl_client_new`.
    unsafe {
        match transmute::<*mut c_void, Option<ErrorText>>(original(c"sasl_errstring")) {
            Some(text) => text(result, languages, language),
            None => c"Cyrus SASL is missing".as_ptr(),
        }
    }
}

fn prepare(tickets: &Tickets) -> Result<(), String> {
    if !has_module() {
        return Err(NO_MODULE.into());
    }
    let ready = tickets.log_in().and_then(|_| tickets.use_in_this_thread());
    ready.map_err(|error| format!("cannot log in with {tickets}: {error}"))
}

fn original(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in a zero, and looking it up runs no code of the library.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

fn has_module() -> bool {
    // SAFETY: the list is null or ends in a null, and does not change once librdkafka has set Cyrus up.
    unsafe {
        let mut names = sasl_global_listmech();
        while let Some(name) = names.as_ref().filter(|name| !name.is_null()) {
            if CStr::from_ptr(*name) == c"GSSAPI" {
                return true;
            }
            names = names.add(1);
        }
    }
    false
}

unsafe fn user_name(mut callbacks: *const Callback) -> Option<Vec<u8>> {
    // SAFETY: the list is null or has its end marked. The name is a C string, which librdkafka keeps
    // locked while it calls Cyrus.
    unsafe {
        loop {
            let callback = callbacks.as_ref().filter(|callback| callback.id != SASL_CB_LIST_END)?;
            if callback.id == SASL_CB_AUTHNAME {
                let mut name = null();
                let result =
                    callback.function?(callback.context, callback.id as c_int, &raw mut name, null_mut());
                return (result == SASL_OK && !name.is_null())
                    .then(|| CStr::from_ptr(name).to_bytes().to_vec());
            }
            callbacks = callbacks.add(1);
        }
    }
}
