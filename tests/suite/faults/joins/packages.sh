# Run as root on a lab host. Serves the mirror's packages of 1.33 on loopback, signed with a key that has
# expired. /srv/keys has that copy, a renewed one, a stranger's key, and the last two in one file.
# shellcheck shell=bash disable=SC2154

apt-get -q update
apt-get -q install -y --no-install-recommends gnupg
export GNUPGHOME=/root/keys
mkdir -m 700 $GNUPGHOME
mkdir -p /srv/keys /srv/packages/core:/stable:/v1.{33/deb/amd64,34/deb,35/deb,37/deb}
cd /srv/packages/core:/stable:/v1.33/deb || exit

from=$mirror/core:/stable:/v1.33/deb
curl -fsS -O "$from/Release" -O "$from/Packages"
sed -n 's/^Filename: //p' Packages | while read -r file; do curl -fsS -o "$file" "$from/$file"; done

# at DAYS_AGO ARGUMENT...
at() { gpg --batch --quiet --passphrase '' --faked-system-time $(($(date +%s) - $1 * 86400)) "${@:2}"; }

at 30 --quick-generate-key packages rsa2048 sign 10d
at 30 --quick-generate-key stranger rsa2048 sign never
at 25 --local-user packages --clearsign --output InRelease Release
gpg --export --armor packages >/srv/keys/expired
at 24 --quick-set-expire "$(gpg --list-keys --with-colons packages | awk -F: '$1 == "fpr" { print $10; exit }')" 2y
gpg --export --armor packages >/srv/keys/renewed
gpg --export --armor stranger >/srv/keys/stranger
gpg --export --armor packages stranger >/srv/keys/both
cp /srv/keys/expired Release.key

systemd-run python3 -m http.server --bind 127.0.0.1 --directory /srv/packages 8000
