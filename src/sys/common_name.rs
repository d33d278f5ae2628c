//! Lets a server's certificate name its host in the common name if it has no DNS name, as Java does.
//!
//! Kafka's and MySQL's own instructions long made such certificates. OpenSSL 4 reads the field for
//! every certificate or for none. Neither librdkafka nor the MySQL driver exposes its TLS context, so
//! each context is given the rule as OpenSSL makes it.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::ptr::null_mut;

use openssl::nid::Nid;
use openssl::x509::verify::X509CheckFlags;

const CRYPTO_EX_INDEX_SSL_CTX: c_int = 1;
const GEN_DNS: c_int = 2;

type Object = *mut c_void;

unsafe extern "C" {
    fn CRYPTO_get_ex_new_index(
        class: c_int,
        number: c_long,
        pointer: Object,
        on_new: unsafe extern "C" fn(Object, Object, Object, c_int, c_long, Object),
        on_copy: Object,
        on_free: Object,
    ) -> c_int;
    fn SSL_CTX_set_cert_verify_callback(
        context: Object,
        verify: unsafe extern "C" fn(Object, Object) -> c_int,
        argument: Object,
    );
    fn X509_STORE_CTX_get0_cert(check: Object) -> Object;
    fn X509_STORE_CTX_get0_param(check: Object) -> Object;
    fn X509_VERIFY_PARAM_get_hostflags(parameters: Object) -> c_uint;
    fn X509_VERIFY_PARAM_set_hostflags(parameters: Object, flags: c_uint);
    fn X509_verify_cert(check: Object) -> c_int;
    fn X509_get_ext_d2i(certificate: Object, kind: c_int, critical: *mut c_int, index: *mut c_int) -> Object;
    fn OPENSSL_sk_num(stack: Object) -> c_int;
    fn OPENSSL_sk_value(stack: Object, index: c_int) -> Object;
    fn GENERAL_NAME_get0_value(name: Object, kind: *mut c_int) -> Object;
    fn GENERAL_NAMES_free(names: Object);
}

/// Applies to the TLS contexts that are made after it, unless they set `NEVER_CHECK_SUBJECT`.
pub fn accept_common_names() {
    // SAFETY: `on_new_context` has the type that OpenSSL calls, and the other functions may be null.
    unsafe {
        CRYPTO_get_ex_new_index(
            CRYPTO_EX_INDEX_SSL_CTX,
            0,
            null_mut(),
            on_new_context,
            null_mut(),
            null_mut(),
        );
    }
}

unsafe extern "C" fn on_new_context(context: Object, _: Object, _: Object, _: c_int, _: c_long, _: Object) {
    // SAFETY: OpenSSL passes the context that it is making, and the call only stores two pointers in it.
    unsafe { SSL_CTX_set_cert_verify_callback(context, verify, null_mut()) }
}

/// OpenSSL's own check of a chain, after the choice of where the host's name may stand.
unsafe extern "C" fn verify(check: Object, _: Object) -> c_int {
    // SAFETY: OpenSSL passes a check that is set up, which owns its parameters and outlives this call.
    unsafe {
        let certificate = X509_STORE_CTX_get0_cert(check);
        if !certificate.is_null() && !has_dns_name(certificate) {
            let parameters = X509_STORE_CTX_get0_param(check);
            let flags = X509_VERIFY_PARAM_get_hostflags(parameters);
            X509_VERIFY_PARAM_set_hostflags(parameters, flags | X509CheckFlags::ALWAYS_CHECK_SUBJECT.bits());
        }
        // An internal error is negative, and must not pass for success.
        X509_verify_cert(check).max(0)
    }
}

/// Alternative names that cannot be read count as a DNS name.
unsafe fn has_dns_name(certificate: Object) -> bool {
    const ABSENT: c_int = -1;
    let mut critical = 0;
    // SAFETY: the caller passes a certificate. The list is our own copy, read within its length and freed once.
    unsafe {
        let names =
            X509_get_ext_d2i(certificate, Nid::SUBJECT_ALT_NAME.as_raw(), &raw mut critical, null_mut());
        if names.is_null() {
            return critical != ABSENT;
        }
        let found = (0..OPENSSL_sk_num(names)).any(|index| {
            let mut kind = 0;
            GENERAL_NAME_get0_value(OPENSSL_sk_value(names, index), &raw mut kind);
            kind == GEN_DNS
        });
        GENERAL_NAMES_free(names);
        found
    }
}
