#!/bin/sh
echo '${token} ${secret}' >/etc/secrets
%{ if debug == "true" }set -x%{ endif }
