#!/bin/sh
# Makes the database's password at the first start: make-password.sh FOLDER OWNER
# PostgreSQL's image reads FOLDER/password as root. The service, running as OWNER, reads FOLDER/pgpass.
set -eu
umask 077
cd "$1"
[ -s password ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >password
echo "*:*:*:inkproof:$(cat password)" >pgpass.new
chown "$2" pgpass.new
mv pgpass.new pgpass
