#!/bin/sh
# The schema and the loader must accept the same graphs.
for python in python3 /usr/bin/python3; do
    if "$python" -c 'import jsonschema' 2>/dev/null; then
        exec "$python" "$(dirname "$0")/against_loader.py" tests/schema/load_lines
    fi
done
echo "skipped: this needs python3-jsonschema"
exit 77
