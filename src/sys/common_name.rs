//! Lets a server's certificate name its host in the common name, as Java does.
//!
//! Kafka's own instructions long made such certificates, and OpenSSL 4 stopped reading the field.
//! Neither librdkafka nor the MySQL driver exposes its TLS context, so OpenSSL's default is changed.

use std::ffi::{c_char, c_int, c_uint, c_void};

const ALWAYS_CHECK_SUBJECT: c_uint = 1;

unsafe extern "C" {
    fn X509_VERIFY_PARAM_lookup(name: *const c_char) -> *const c_void;
    fn X509_VERIFY_PARAM_new() -> *mut c_void;
    fn X509_VERIFY_PARAM_set1(to: *mut c_void, from: *const c_void) -> c_int;
    fn X509_VERIFY_PARAM_set1_name(parameters: *mut c_void, name: *const c_char) -> c_int;
    fn X509_VERIFY_PARAM_set_hostflags(parameters: *mut c_void, flags: c_uint);
    fn X509_VERIFY_PARAM_add0_table(parameters: *mut c_void) -> c_int;
}

/// Must be called before any other thread starts, because OpenSSL does not lock its table of defaults.
pub fn accept_common_names() {
    let name = c"ssl_server".as_ptr();
    // SAFETY: both pointers are checked, `name` is static, and the table takes over the new parameters.
    unsafe {
        let built_in = X509_VERIFY_PARAM_lookup(name);
        let own = X509_VERIFY_PARAM_new();
        if !built_in.is_null()
            && !own.is_null()
            && X509_VERIFY_PARAM_set1(own, built_in) == 1
            && X509_VERIFY_PARAM_set1_name(own, name) == 1
        {
            X509_VERIFY_PARAM_set_hostflags(own, ALWAYS_CHECK_SUBJECT);
            X509_VERIFY_PARAM_add0_table(own);
            // The first look-up sorts the table, and later ones only read it.
            X509_VERIFY_PARAM_lookup(name);
        }
    }
}
