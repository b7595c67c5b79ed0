. ./calendar.sh

failed=0
check() {
    days=$(days_in_february "$1")
    if [ "$days" = "$2" ]; then
        echo "ok    February $1 has $2 days"
    else
        echo "FAIL  February $1 has $2 days, not $days"
        failed=$((failed + 1))
    fi
}

check 2023 28
check 2024 29
check 1900 28
check 2000 29
echo "$failed failed"
[ "$failed" -eq 0 ]
