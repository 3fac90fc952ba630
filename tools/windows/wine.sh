#!/bin/sh
# Runs a Windows program under Wine, quietly, and apart from the user's own Wine settings.
export WINEPREFIX="${SONOPIPE_WINEPREFIX:-${XDG_CACHE_HOME:-$HOME/.cache}/sonopipe/wine}"
export WINEDEBUG="${WINEDEBUG:--all}" LC_ALL=C.UTF-8
export WINEDLLOVERRIDES="mscoree,mshtml,nvcuda,winemenubuilder.exe,winedbg.exe=;${WINEDLLOVERRIDES:-}"
mkdir -p "$WINEPREFIX"
exec wine "$@"
