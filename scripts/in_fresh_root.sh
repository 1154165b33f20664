#!/usr/bin/env bash
# Usage: in_fresh_root.sh FOLDER COMMAND, as root.
# Runs a command in a clone of HEAD, in a minimal Debian 13 that has only make, git and micromamba:
# no compiler, no Python and no development package. FOLDER is kept, so later runs are incremental.
set -euo pipefail
root=$(realpath --canonicalize-missing "$1")
micromamba=$(command -v micromamba) || { echo "This needs micromamba on the PATH." >&2 && exit 1; }

if [[ ! -e $root/plait ]]; then
  debootstrap --variant=minbase --include=make,git,ca-certificates trixie "$root"
  git init --quiet "$root/plait"
fi
git -C "$root/plait" fetch --quiet "$(git rev-parse --show-toplevel)" HEAD
git -C "$root/plait" checkout --quiet --detach FETCH_HEAD

# The root reaches the network as this machine does.
cp "$micromamba" "$root/usr/local/bin"
certificates=/etc/ssl/certs/ca-certificates.crt
for file in /etc/resolv.conf /etc/hosts /etc/pip.conf $certificates; do
  if [[ -e $file ]]; then cp --remove-destination --dereference "$file" "$root$file"; fi
done
mapfile -t settings < <(env | grep -iE '^((https?|no)_proxy|JOBS)=')
settings+=(HOME=/root PATH=/usr/local/bin:/usr/bin LANG=C.UTF-8)
settings+=({SSL_CERT_FILE,CURL_CA_BUNDLE,PIP_CERT}=$certificates)

# The mounts end with the command.
unshare --mount bash -ec '
  for folder in dev proc sys; do mount --rbind /$folder "$0/$folder"; done
  exec chroot "$0" "$@"' "$root" env -i --chdir=/plait "${settings[@]}" bash -c "$2"
