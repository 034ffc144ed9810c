//! Against OpenSSH, sudo, PAM and cloud-init. One scenario, since other tests wait for the hosts.

use super::*;

const CONFIG: &str = r#"
    variable "bastion" {}
    variable "host" {}

    locals {
      login = { host = var.host, user = "debian", bastion = { host = var.bastion } }
    }
    resource "tls_private_key" "rsa" { algorithm = "RSA" }

    resource "ssh_file" "authorized" {
      path    = "/home/deploy/.ssh/authorized_keys"
      content = tls_private_key.rsa.public_key_openssh
      owner   = "deploy"
      group   = 4242
      mode    = "0600"
      ssh     = local.login
    }
    resource "ssh_file" "many" {
      count   = 14
      path    = "/etc/many/${count.index}"
      content = count.index == 0 ? file("large") : "${count.index}"
      ssh     = local.login
    }
    resource "ssh_command" "root" {
      command               = "cat /run/cloud-init-has-ended; id -un; ! grep -qs -f - /proc/*/cmdline <<END\n$TOKEN\nEND"
      destroy_command       = "touch /root/destroyed"
      sensitive_environment = { TOKEN = "hunter2" }
      ssh                   = local.login
    }
    resource "ssh_command" "plain" {
      command    = "id -un"
      depends_on = [ssh_file.authorized]
      ssh = merge(local.login, {
        user        = "deploy"
        private_key = tls_private_key.rsa.private_key_openssh
        sudo        = false
        bastion     = { host = var.bastion, user = "debian", private_key_file = "key" }
      })
    }
    output "users" { value = [nonsensitive(ssh_command.root.stdout), ssh_command.plain.stdout] }
"#;

/// As early in a boot: sshd is not up, PAM turns users away, and cloud-init is still at work.
const BOOTING: &str = "
    groupadd -g 4242 deploy; useradd -m -g deploy -p '*' deploy
    systemctl stop ssh
    echo 'System is booting up.' >/run/nologin
    mv /run/cloud-init/result.json /run/cloud-init/status.json /root
    sed -E 's/\"finished\": [0-9.]+/\"finished\": null/' /root/status.json >/run/cloud-init/status.json";

#[test]
#[ignore = "needs the lab"]
fn hosts_behind_a_bastion_are_awaited_managed_and_entered() {
    let hosts = Hosts::up(2);
    let env = TestEnv::new();
    std::fs::copy(hosts.key_path(), env.path("key")).unwrap();
    let _agent = agent_with(&env, "key");
    let large = "0123456789abcde\n".repeat(200_000);
    env.write("large", &large);
    env.config(CONFIG);
    env.var("bastion", hosts.address(1));
    env.var("host", hosts.address(2));

    hosts.exec(2, BOOTING);
    let mut apply = env.spawn(&["apply", "--auto-approve", "--parallelism", "20", "-v"]);
    apply.wait_until("a try", |apply| {
        apply.printed().contains(&format!("connecting to {}", hosts.address(2)))
    });
    hosts.exec(2, "systemctl start ssh");
    apply.wait_until("PAM's refusal", |_| {
        hosts.exec(2, "journalctl -u ssh").contains("PAM account configuration")
    });
    hosts.exec(2, "rm /run/nologin");
    let asks_cloud_init = "grep -qsa 'cloud-init.status.--wai[t]' /proc/*/cmdline";
    apply.wait_until("the wait for cloud-init", |_| hosts.try_exec(2, asks_cloud_init).status.success());
    hosts.exec(2, "echo ended >/run/cloud-init-has-ended; mv /root/{status,result}.json /run/cloud-init");
    apply.wait().succeeds().never_says("hunter2");
    assert_eq!(env.output("users"), json!(["ended\nroot\n", "deploy\n"]));
    let logins =
        |number| hosts.exec(number, "journalctl -u ssh").matches("Accepted publickey for debian").count();
    assert_eq!([logins(1), logins(2)], [2, 1], "one for each key on the bastion, and one on the host");
    assert!(!hosts.exec(2, "journalctl").contains("hunter2"));
    assert!(hosts.exec(2, "cat /etc/many/0") == large);
    env.plan().has_no_changes().never_says("could not be read");

    hosts.exec(2, "chown root: /home/deploy/.ssh/authorized_keys; echo more >>/etc/many/3");
    // As on a hardened host.
    hosts.exec(2, "echo 'MaxSessions 2' >/etc/ssh/sshd_config.d/few.conf; systemctl restart ssh");
    env.apply().never_says("could not be read");
    let repaired = hosts.exec(2, "stat -c '%U %g %a' /home/deploy/.ssh/authorized_keys; cat /etc/many/3");
    assert_eq!(repaired, "deploy 4242 600\n3");

    env.run(&["ssh", "ssh_command.root", "--", "id -un; exit 3"]).exits(3).says("debian");
    a_terminal_follows_its_window(&env);

    hosts.exec(2, "mv /etc/sudoers.d/90-cloud-init-users /root");
    env.plan().has_no_changes().says("sudo without a password");
    hosts.exec(2, "mv /root/90-cloud-init-users /etc/sudoers.d");
    env.destroy();
    assert_eq!(hosts.exec(2, "ls -A /etc/many; ls /root"), "destroyed\n");
}

/// `script` gives kplan a terminal, whose size the test then changes from outside.
fn a_terminal_follows_its_window(env: &TestEnv) {
    let session = format!(
        "tty >tty; stty rows 30 cols 100; stty -g >before; {} ssh ssh_command.root; echo status $?; stty -g >after",
        program()
    );
    let mut command = env.command("script");
    command.args(["-qec", &session, "/dev/null"]);
    let mut terminal = env.start(command);
    let shows =
        |terminal: &mut Running, text: &str| terminal.wait_until(text, |it| it.printed().contains(text));
    shows(&mut terminal, "debian@host2");
    terminal.send("while stty size; do sleep 0.2; done\r");
    shows(&mut terminal, "30 100");
    let mut resize = env.command("stty");
    resize.args(["-F", env.read("tty").trim(), "rows", "41", "cols", "133"]);
    env.start(resize).wait().succeeds();
    shows(&mut terminal, "41 133");
    terminal.send("\u{3}");
    shows(&mut terminal, "^C");
    terminal.send("exit 5\r");
    shows(&mut terminal, "status 5");
    terminal.wait().succeeds();
    assert_eq!(env.read("before"), env.read("after"));
}
