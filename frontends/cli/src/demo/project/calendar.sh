is_leap_year() {
    [ $(($1 % 4)) -eq 0 ] && [ $(($1 % 100)) -ne 0 ]
}

days_in_february() {
    if is_leap_year "$1"; then echo 29; else echo 28; fi
}
