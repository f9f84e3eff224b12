#!/bin/bash
# The image's health check: does the sidecar answer /live?
# bash can ask, so the image needs no HTTP client.
set -eu

address=${SAGEKEEL_ADMIN_LISTEN//[][[:space:]]/}
host=${address%:*}
exec 3<>"/dev/tcp/${host:-127.0.0.1}/${address##*:}"
printf 'GET /live HTTP/1.0\r\n\r\n' >&3
read -r _ status _ <&3
[ "$status" = 200 ]
