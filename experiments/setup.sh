# Sourced by the scripts. `set_up EXTRAS` installs the checkout into .venv, once, and puts that first on PATH.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

set_up() {
    local venv=$ROOT/.venv
    local stamp=$venv/installed-$1
    if [[ ! $stamp -nt $ROOT/setup.py ]]; then
        echo "Installing into $venv" >&2
        [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
        # In the default editable mode, any folder called flow in the working directory would hide our package.
        (cd "$ROOT" && "$venv/bin/python" -m pip install --quiet --editable ".${1:+[$1]}" \
            --config-settings editable_mode=compat) >&2
        touch "$stamp"
    fi
    export PATH=$venv/bin:$PATH
}

# The extras that this machine's GPUs need, if it has any. CUDA 13 needs driver 580, and compute capability 7.5.
gpu_extras() {
    local cards
    cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null) ||
        cards=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || # before driver 510
        return 0
    awk -F, '$1 + 0 < 580 || $2 + 0 < 7.5 { old = 1 } END { print old ? "cuda12,mpi" : "cuda13,mpi" }' <<<"$cards"
}
