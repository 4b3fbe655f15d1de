#!/bin/sh
# Each line lists the process groups that are alive, or adds one after a plus. End of input means that their owner is gone.
groups=
while read -r line; do
  case $line in
    +*) groups="$groups ${line#+}" ;;
    *) groups=$line ;;
  esac
done
[ -n "$groups" ] || exit 0
for group in $groups; do kill -s TERM -- "-$group"; done
sleep 1
for group in $groups; do kill -s KILL -- "-$group"; done
