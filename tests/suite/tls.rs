//! Keys and certificates, judged by OpenSSL and OpenSSH.

use std::time::Duration;

use kplan::providers::tls::pki::{self, Algorithm, Authority};

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

/// The output of a shell line that must succeed.
#[track_caller]
fn sh(env: &TestEnv, line: &str) -> String {
    let mut command = env.command("bash");
    command.args(["-eo", "pipefail", "-c", line]);
    env.start(command).wait().succeeds().stdout.clone()
}

fn verify_client(env: &TestEnv, authority: &Authority) {
    let client = authority.issue_client("admin", "kubeadm:cluster-admins", DAY).unwrap();
    env.write("ca.crt", &authority.cert_pem);
    env.write("client.crt", &client.cert_pem);
    env.write("client.key", &client.key_pem);
    sh(env, "openssl verify -purpose sslclient -CAfile ca.crt client.crt");
    sh(env, "! openssl verify -purpose sslserver -CAfile ca.crt client.crt");
    sh(env, "cmp <(openssl pkey -pubout -in client.key) <(openssl x509 -noout -pubkey -in client.crt)");
}

#[test]
#[ignore = "needs OpenSSL"]
fn authorities_of_every_algorithm_issue_what_openssl_verifies() {
    let env = TestEnv::new();
    for (algorithm, described) in [
        (Algorithm::Rsa2048, "2048 bit"),
        (Algorithm::Rsa3072, "3072 bit"),
        (Algorithm::EcdsaP256, "P-256"),
        (Algorithm::EcdsaP384, "P-384"),
        (Algorithm::Ed25519, "ED25519"),
    ] {
        let authority = Authority::generate("kubernetes", algorithm, 3650 * DAY).unwrap();
        authority.check().unwrap();
        verify_client(&env, &authority);
        env.write("ca.key", &authority.key_pem);
        assert!(sh(&env, "openssl pkey -noout -text_pub -in ca.key").contains(described));
        assert_eq!(
            pki::public_key_pem(&authority.key_pem).unwrap(),
            sh(&env, "openssl pkey -pubout -in ca.key")
        );
        let hash =
            sh(&env, "openssl x509 -noout -pubkey -in ca.crt | openssl pkey -pubin -outform der | sha256sum");
        assert_eq!(authority.public_key_hash().unwrap(), format!("sha256:{}", &hash[..64]));
    }
    sh(&env, "openssl verify -x509_strict -attime $(date -d '-4 min' +%s) -CAfile ca.crt client.crt");
    sh(&env, "openssl x509 -checkend 86000 -in client.crt; ! openssl x509 -checkend 86401 -in client.crt");
    let subject = sh(&env, "openssl x509 -noout -subject -nameopt RFC2253 -in client.crt");
    assert_eq!(subject, "subject=CN=admin,O=kubeadm:cluster-admins\n");
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_user_s_authority_is_checked() {
    let env = TestEnv::new();
    sh(
        &env,
        "openssl genrsa -traditional -out pkcs1 2048; openssl ecparam -genkey -name prime256v1 -out sec1
         openssl pkey -in sec1 -aes128 -passout pass:sesame -out locked
         openssl rsa -traditional -in pkcs1 -aes128 -passout pass:sesame -out locked1",
    );
    let authority = |signed_with: &str, key: &str, options: &str| Authority {
        cert_pem: sh(&env, &format!("openssl req -x509 -key {signed_with} -subj /O=corp/CN=ca {options}")),
        key_pem: env.read(key),
    };
    for key in ["pkcs1", "sec1"] {
        let own = authority(key, key, "");
        own.check().unwrap();
        verify_client(&env, &own);
    }
    for (key, options, fault) in [
        ("pkcs1", "", "does not belong"),
        ("locked", "", "is encrypted"),
        ("locked1", "", "is encrypted"),
        ("ca.crt", "", "There is no private key"),
        ("sec1", "-config /dev/null -addext basicConstraints=CA:FALSE", "lacks `CA:TRUE`"),
        ("sec1", "-addext keyUsage=digitalSignature", "does not allow signing"),
        ("sec1", "-subj /DC=com/DC=corp/CN=ca", "repeats a part"),
    ] {
        let error = authority("sec1", key, options).check().unwrap_err();
        assert!(error.contains(fault), "{key} {options}: {error}");
    }
    let certificate = env.read("ca.crt");
    pki::check_certificates(&format!("# Ours\n{certificate}{certificate}")).unwrap();
    let damaged = certificate.replace("MII", "AAA");
    for bundle in
        ["", &damaged, &format!("{certificate}{}", &certificate[..99]), &(env.read("pkcs1") + &certificate)]
    {
        assert!(pki::check_certificates(bundle).is_err(), "{bundle}");
    }
}

#[test]
#[ignore = "needs OpenSSL and OpenSSH"]
fn a_key_is_the_same_in_all_its_forms() {
    let env = TestEnv::new();
    env.config(
        r#"
        resource "tls_private_key" "a" {
          for_each    = toset(["RSA", "ECDSA", "ED25519"])
          algorithm   = each.key
          ecdsa_curve = "P384"
        }
        output "keys" {
          value     = tls_private_key.a
          sensitive = true
        }
    "#,
    );
    env.apply().never_says("PRIVATE KEY");
    env.run(&["state", "show", "tls_private_key.a"]).says("ecdsa-sha2-nistp384").never_says("PRIVATE KEY");
    let keys = env.output("keys");
    for algorithm in ["RSA", "ECDSA", "ED25519"] {
        let form = |name: &str| keys[algorithm][name].as_str().unwrap();
        env.write("pem", form("private_key_pem"));
        env.write("openssh", form("private_key_openssh"));
        assert_eq!(sh(&env, "openssl pkey -pubout -in pem"), form("public_key_pem"));
        assert_eq!(sh(&env, "chmod 600 openssh; ssh-keygen -y -f openssh"), form("public_key_openssh"));
        assert!(sh(&env, "ssh-keygen -lf openssh").contains(form("public_key_fingerprint_sha256")));
        assert!(sh(&env, "ssh-keygen -E md5 -lf openssh").contains(form("public_key_fingerprint_md5")));
        sh(
            &env,
            "echo text | ssh-keygen -Y sign -n a -f openssh >sig; echo text | ssh-keygen -Y check-novalidate -n a -s sig",
        );
    }
}

const CERTIFICATE: &str = r#"
    resource "tls_private_key" "ca" { algorithm = "ECDSA" }
    resource "tls_ca" "a" {
      common_name     = "Root"
      private_key_pem = tls_private_key.ca.private_key_pem
    }
    resource "tls_certificate" "a" {
      ca_cert_pem        = tls_ca.a.cert_pem
      ca_private_key_pem = tls_ca.a.private_key_pem
      common_name        = "api"
      dns_names          = ["*.Example.test"]
      ip_addresses       = ["192.0.2.1", "2001:db8:0::1"]
      allowed_uses       = ["server_auth"]
      validity           = "1d"
      renew_before       = "1h"
    }
    output "ca" { value = tls_ca.a.cert_pem }
    output "cert" { value = tls_certificate.a.cert_pem }
"#;

#[test]
#[ignore = "needs OpenSSL"]
fn a_certificate_says_what_was_asked_and_is_renewed_in_time() {
    let env = TestEnv::new();
    env.config(CERTIFICATE);
    env.apply().never_says("PRIVATE KEY");
    let first = env.output_str("cert");
    env.write("ca.crt", env.output_str("ca"));
    env.write("a.crt", &first);
    let verify = "openssl verify -x509_strict -CAfile ca.crt";
    sh(
        &env,
        &format!("{verify} -purpose sslserver -verify_hostname x.example.test -verify_ip 2001:db8::1 a.crt"),
    );
    sh(&env, &format!("! {verify} -purpose sslclient a.crt"));

    env.edit("main.kp", r#""1d""#, r#""24h""#);
    env.plan().has_no_changes();
    env.edit("main.kp", r#""1h""#, r#""23h59m59s""#);
    eventually("the renewal", || env.plan().status == Some(2));
    env.try_apply().succeeds().says("which is within `renew_before`");
    assert_ne!(env.output_str("cert"), first);

    // An authority that is renewed with its key still vouches for what it has issued.
    env.edit("main.kp", "23h59m59s", "1h");
    env.apply_with(&["--replace", "tls_ca.a"]);
    assert_ne!(env.output_str("ca"), env.read("ca.crt"));
    env.write("ca.crt", env.output_str("ca"));
    sh(&env, &format!("{verify} a.crt"));
}

#[test]
fn an_authority_that_has_expired_is_replaced_and_signs_nothing() {
    let env = TestEnv::new();
    env.config("resource \"tls_ca\" \"a\" {\ncommon_name = \"a\"\nvalidity = \"1s\"\n}");
    let brief = Authority::generate("a", Algorithm::Ed25519, Duration::from_secs(1)).unwrap();
    env.try_apply().succeeds();
    eventually("its end", || brief.issue_client("a", "", DAY).is_err_and(|why| why.contains("expired at")));
    eventually("its replacement", || env.plan().stdout.contains("it expired at"));
}

#[test]
fn a_certificate_that_cannot_be_made_is_refused_in_the_plan() {
    let env = TestEnv::new();
    let other = Authority::generate("other", Algorithm::EcdsaP256, DAY).unwrap();
    env.write("other.crt", other.cert_pem);
    env.write("stray.key", pki::generate_key(Algorithm::EcdsaP256).unwrap());
    let own = "tls_ca.a.cert_pem\n      ca_private_key_pem = tls_ca.a.private_key_pem";
    for (from, to, message) in [
        ("\"1h\"", "\"1d\"", "every plan would renew the certificate"),
        ("\"1d\"", "24", "It must be a duration"),
        ("*.Example.test", "192.0.2.1", "Addresses go in `ip_addresses`"),
        ("192.0.2.1", "192.0.2.0/24", "is not an IP address"),
        ("server_auth", "cert_signing", "is not one of server_auth"),
        ("server_auth", "digital_signature", "It needs at least one of"),
        ("tls_private_key.ca.private_key_pem", "file(\"other.crt\")", "There is no private key"),
        (own, "file(\"other.crt\")\nca_private_key_pem = file(\"stray.key\")", "does not belong"),
    ] {
        env.config(CERTIFICATE);
        env.edit("main.kp", from, to);
        env.plan().fails().says(message);
    }
}
