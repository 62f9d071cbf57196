#!/bin/sh
# A grey frame stays grey, give or take a level or two.
set -eu
said=$(examples/embed "${srcdir:?}/graphs/upscale.json")
echo "$said" | grep -E 'has red (12[6-9]|130)$'
