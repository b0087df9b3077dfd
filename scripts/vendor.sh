#!/usr/bin/env bash
# Write the report's copies of d3-zoom and of a stemmer, unchanged, with their licences. Needs npm.
set -euo pipefail
vendor="$(cd "$(dirname "$0")/.." && pwd)/src/rulevec/tools/report/page/vendor"
cd "$(mktemp -d)"

# Each comes after those that it uses.
packages=(
    d3-color@3.1.1 d3-dispatch@3.0.2 d3-ease@3.0.2 d3-selection@3.0.1 d3-timer@3.0.2
    d3-drag@3.0.1 d3-interpolate@3.0.2 d3-transition@3.0.2 d3-zoom@3.0.0
)
stemmer=stemmer@2.0.1
npm install --silent --ignore-scripts --prefix . "${packages[@]}" "$stemmer"
for name in "${packages[@]%@*}"; do cat "node_modules/$name/dist/$name.min.js"; echo; done >"$vendor/d3-zoom.js"
cp node_modules/stemmer/index.js "$vendor/stemmer.js"
for package in "${packages[@]}" "$stemmer"; do
    printf '%s\n\n%s\n\n' "$package" "$(cat "node_modules/${package%@*}"/[Ll][Ii][Cc][Ee][Nn][Ss][Ee])"
done >"$vendor/LICENSE"
