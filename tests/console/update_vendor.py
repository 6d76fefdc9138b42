"""Copy the console's third-party ES modules and their licenses from node_modules into the package."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / "node_modules"
VENDOR_DIRECTORY = ROOT / "app/inkproof/console/static/vendor"
# Import specifier: (npm package, module path in the package, vendored file stem)
MODULES = {
    "preact": ("preact", "dist/preact.mjs", "preact"),
    "preact/hooks": ("preact", "hooks/dist/hooks.mjs", "preact-hooks"),
    "@preact/signals": ("@preact/signals", "dist/signals.mjs", "signals"),
    "@preact/signals-core": ("@preact/signals-core", "dist/signals-core.mjs", "signals-core"),
    "htm": ("htm", "dist/htm.mjs", "htm"),
}


def build_vendor_files():
    """Return the content of each vendored file by name.

    Bare import specifiers become relative paths, because the Content-Security-Policy forbids an inline import map.
    """
    files = {}
    for specifier, (package, module_path, stem) in MODULES.items():
        directory = NODE_MODULES / package
        manifest = json.loads((directory / "package.json").read_text())
        source = (directory / module_path).read_text()
        source = re.sub(r'from"([^"]+)"', lambda match: f'from"./{MODULES[match[1]][2]}.js"', source)
        source = re.sub(r"//# sourceMappingURL=.*", "", source).strip()
        license_name = f"{MODULES[package][2]}.LICENSE.txt"
        header = f"/*! {specifier} {manifest['version']}, {manifest['license']}: see {license_name} */"
        files[f"{stem}.js"] = f"{header}\n{source}\n"
        files[license_name] = (directory / "LICENSE").read_text()
        if specifier != "htm":
            files[f"{stem}.d.ts"] = f'export * from "{specifier}";\n'
    # htm's own declarations describe its CommonJS build.
    files["htm.d.ts"] = (NODE_MODULES / "htm/dist/htm.d.ts").read_text()
    return files


if __name__ == "__main__":
    VENDOR_DIRECTORY.mkdir(exist_ok=True)
    for name, content in build_vendor_files().items():
        (VENDOR_DIRECTORY / name).write_text(content)
