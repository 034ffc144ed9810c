//! What other providers build on: connections, scripts and tunnels.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use futures::future::try_join_all;
use kplan::providers::ssh::{Host, KnownKeys, Login, Script, Wait};
use kplan::providers::{Environment, Result};

use super::*;

struct Client {
    environment: Environment,
    login: Login,
    runtime: tokio::runtime::Runtime,
}

impl Client {
    fn new(env: &TestEnv, sshd: &Sshd) -> Self {
        let block =
            json!({"host": "127.0.0.1", "port": sshd.port, "user": "tester", "private_key_file": "id"});
        Self {
            environment: Environment { folder: env.folder(), ..Environment::default() },
            login: Login::from_block(&block).unwrap(),
            runtime: tokio::runtime::Runtime::new().unwrap(),
        }
    }

    async fn host(&self, known: &KnownKeys) -> Result<Arc<Host>> {
        self.environment.hosts.connect(&self.environment, &self.login, known, Wait::Briefly).await
    }

    fn connect(&self, known: &KnownKeys) -> Result<Arc<Host>> {
        self.runtime.block_on(self.host(known))
    }

    fn run(&self, script: Script) -> Result<String> {
        self.runtime.block_on(self.connect(&KnownKeys::default())?.run(&script))
    }
}

#[test]
fn values_stay_text_and_out_of_command_lines() {
    let (env, sshd) = served();
    std::fs::write(sshd.path("greeting"), "Welcome!\n").unwrap();
    let client = Client::new(&env, &sshd);
    let long = "'x\" $y\n".repeat(30_000);
    for make in [Script::new, Script::bash] {
        for value in [AWKWARD, "", "~", "-n", "a=~/b:~", &long] {
            let script =
                make("print", r#"cat; printf %s "$plain|$hidden|$SUDO_USER"; env | grep -c ^plain= || true"#);
            let printed = client.run(script.var("plain", value).secret("hidden", value)).unwrap();
            assert!(
                printed == format!("{value}|{value}|tester0\n"),
                "{:?}",
                &printed[..printed.len().min(200)]
            );
        }
    }
    assert!(!sshd.path("ran").exists());
    let mut lines = sshd.behaviour().command_lines.clone();
    lines.dedup();
    assert_eq!(lines, [r#"sudo -n sh -c 'eval "$(cat)"'"#, r#"sudo -n bash -c 'eval "$(cat)"'"#]);
    let refused = |name, value| client.run(Script::new("try", "").var(name, value)).unwrap_err().message;
    assert_eq!(refused("a", "\0"), "cannot try: a holds a NUL character");
    assert_eq!(refused("a;b", ""), "cannot try: `a;b` is not a name for a shell variable");
}

#[test]
fn a_failure_shows_the_step_the_host_and_the_end_of_the_output() {
    let (env, sshd) = served();
    let client = Client::new(&env, &sshd);
    let script = Script::bash("count", r#"seq 100; echo "bad $token" >&2; (exit 7) | cat; echo unreached"#);
    let message = client.run(script.secret("token", "first-line\nsecond-line")).unwrap_err().message;
    let numbers: String = (81..=100).map(|number| format!("\n  {number}")).collect();
    assert_eq!(
        message,
        format!("cannot count on 127.0.0.1:{}: exit status 7{numbers}\n  bad (sensitive)", sshd.port)
    );

    let host = client.connect(&KnownKeys::default()).unwrap();
    let probe = || client.runtime.block_on(host.try_run(&Script::new("probe", "echo a; echo b >&2; false")));
    let finished = probe().unwrap();
    assert_eq!((finished.status, &*finished.stdout, &*finished.stderr), (1, "a\n", "b\n"));
    // sudo exits with 1 too, which must not pass for the probe's answer.
    std::fs::write(sshd.path("sudo-asks"), "").unwrap();
    let error = probe().err().unwrap();
    assert!(error.message.ends_with("sudo: a password is required"), "{error}");
    assert!(error.hint.unwrap().contains("sudo without a password"));
}

#[test]
fn one_connection_serves_all_and_is_made_again_when_it_dies() {
    let (env, sshd) = served();
    let client = Client::new(&env, &sshd);
    let blank = KnownKeys::default();
    let nap = async |_| client.host(&blank).await?.run(&Script::new("nap", "sleep 0.3")).await;
    client.runtime.block_on(try_join_all((0..20).map(nap))).unwrap();
    assert_eq!(sshd.behaviour().logins, 1);
    assert!((2..=8).contains(&sshd.behaviour().most_sessions));

    std::thread::scope(|scope| {
        let cut = scope.spawn(|| client.run(Script::new("wait", "touch began; sleep 5")));
        eventually("the script", || sshd.path("began").exists());
        sshd.hang_up();
        assert!(cut.join().unwrap().unwrap_err().message.ends_with("the connection was lost"));
    });
    let known = client.connect(&blank).unwrap().known_keys();
    assert_eq!(sshd.behaviour().logins, 2);
    client.environment.hosts.forget(&client.login);
    client.connect(&known).unwrap();
    assert_eq!(sshd.behaviour().logins, 3);

    // A connection that one object trusts at first contact is not thereby trusted by another.
    sshd.rebuild();
    client.connect(&blank).unwrap();
    assert!(client.connect(&known).err().unwrap().message.contains("has another host key"));
    assert_eq!(sshd.behaviour().logins, 4);
}

#[test]
fn a_tunnel_forwards_until_it_is_dropped() {
    let (env, sshd) = served();
    let client = Client::new(&env, &sshd);
    let host = client.connect(&KnownKeys::default()).unwrap();
    let forward = |port| client.runtime.block_on(host.forward("localhost", port));
    let (port, listener) = silent_port();
    let tunnel = forward(port).unwrap();
    drop(listener.accept());
    // More than the limit for sessions, all open at once.
    let open = |_| (TcpStream::connect(tunnel.address()).unwrap(), listener.accept().unwrap().0);
    let mut pairs: Vec<_> = (0..12).map(open).collect();
    for (near, far) in &mut pairs {
        let mut word = [0; 4];
        near.write_all(b"ping").and_then(|()| far.read_exact(&mut word)).unwrap();
        far.write_all(&word.map(|byte| byte.to_ascii_uppercase()))
            .and_then(|()| near.read_exact(&mut word))
            .unwrap();
        assert_eq!(&word, b"PING");
    }
    drop(tunnel);
    assert_eq!(pairs[0].0.read(&mut [0]).unwrap(), 0);

    let (closed, _socket) = closed_port();
    assert!(forward(closed).err().unwrap().message.contains(&format!("cannot connect to port {closed}")));
    sshd.behaviour().forbids_forwarding = true;
    assert!(forward(port).err().unwrap().hint.unwrap().contains("AllowTcpForwarding"));
}
