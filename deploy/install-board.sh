#!/bin/sh
# Makes a stock JetPack 5, 6 or 7 board a worker: sudo deploy/install-board.sh HEAD_IP TOKEN_FILE
# TensorRT stays in the stock Python, and no power mode or clock is changed.
set -eu
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

[ $# = 2 ] || fail "Usage: sudo $0 HEAD_IP[:PORT] TOKEN_FILE"
head=$(head_address "$1")
[ -s "$2" ] || fail "$2 is missing or empty. Copy $SETTINGS/ray-token from the head."
make_user
for group in video render; do
    if getent group $group >/dev/null; then usermod --append --groups $group dlasplit; fi
done
if [ -f /etc/nv_tegra_release ] && ! /usr/bin/python3 -c 'import tensorrt, numpy' 2>/dev/null; then
    apt-get update
    apt-get install --yes python3-libnvinfer python3-numpy
fi
# JetPack 6 keeps the DLA's compiler in a package that TensorRT needs, but does not depend on.
if [ -f /etc/nv_tegra_release ] && /usr/bin/python3 -c 'import tensorrt' 2>&1 | grep -q libnvdla_compiler; then
    apt-get update
    release=$(dpkg-query --show --showformat '${Version}' nvidia-l4t-core)
    apt-get install --yes "nvidia-l4t-dla-compiler=$release" ||
        fail "TensorRT needs nvidia-l4t-dla-compiler $release. Install it, then run this again."
fi
# TensorRT 11, in JetPack 7, has no flag for FP16. Its boards write typed models, which takes ONNX.
if /usr/bin/python3 -c 'import sys, tensorrt; sys.exit(hasattr(tensorrt.BuilderFlag, "FP16"))' 2>/dev/null; then
    install_dlasplit board-typed
else
    install_dlasplit board
fi
keep_token <"$2"
keep_head "$head"
since=$(date '+%F %T')
start_units dlasplit-board

tries=0
until journalctl --unit dlasplit-board --since "$since" | grep -q 'Ray runtime started'; do
    [ $((tries += 1)) -le 60 ] ||
        fail "It has not joined $head yet. Check the address and the token: journalctl -u dlasplit-board"
    sleep 2
done
echo "This board has joined $head."

cd $STATE
runuser --user dlasplit -- env XDG_CACHE_HOME=$STATE/cache $HOME_DIR/venv/bin/dlasplit doctor
