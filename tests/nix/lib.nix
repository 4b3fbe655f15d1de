# A stand-in for the part of nixpkgs' lib that the modules use. CI cannot get the real one.
let
  inherit (builtins)
    attrNames
    concatStringsSep
    filter
    head
    isString
    length
    listToAttrs
    replaceStrings
    stringLength
    substring
    tail
    ;

  lib = builtins // import ./module-system.nix lib // functions;

  functions = rec {
    types = import ./types.nix lib;

    defaultTo = default: value: if value == null then default else value;
    mapNullable = change: value: if value == null then null else change value;
    importJSON = path: builtins.fromJSON (builtins.readFile path);
    importTOML = path: builtins.fromTOML (builtins.readFile path);

    last = list: builtins.elemAt list (length list - 1);
    findFirst =
      test: default: list:
      head (filter test list ++ [ default ]);

    optionalAttrs = condition: attrs: if condition then attrs else { };
    mapAttrsToList = change: attrs: map (name: change name attrs.${name}) (attrNames attrs);
    filterAttrs =
      test: attrs: removeAttrs attrs (filter (name: !test name attrs.${name}) (attrNames attrs));
    genAttrs =
      names: make:
      listToAttrs (
        map (name: {
          inherit name;
          value = make name;
        }) names
      );
    hasAttrByPath =
      path: attrs: path == [ ] || attrs ? ${head path} && hasAttrByPath (tail path) attrs.${head path};
    getAttrFromPath = path: attrs: builtins.foldl' (inner: name: inner.${name}) attrs path;
    setAttrByPath =
      path: value: if path == [ ] then value else { ${head path} = setAttrByPath (tail path) value; };
    recursiveUpdate =
      old: new:
      old
      // builtins.mapAttrs (
        name: value:
        if builtins.isAttrs value && old ? ${name} then recursiveUpdate old.${name} value else value
      ) new;

    addContextFrom = source: text: substring 0 0 source + text;
    concatMapStrings = change: list: concatStringsSep "" (map change list);
    hasPrefix = prefix: text: substring 0 (stringLength prefix) text == prefix;
    removePrefix =
      prefix: text:
      if hasPrefix prefix text then substring (stringLength prefix) (stringLength text) text else text;
    splitString = character: text: filter isString (builtins.split "[${character}]" text);
    escapeShellArg = word: "'${replaceStrings [ "'" ] [ "'\\''" ] (toString word)}'";
    escapeShellArgs = words: concatStringsSep " " (map escapeShellArg words);

    isDerivation = value: value.type or null == "derivation";
    getExe = package: "${package}/bin/${package.meta.mainProgram}";
    makeBinPath = packages: concatStringsSep ":" (map (package: "${package}/bin") packages);
  };
in
lib
