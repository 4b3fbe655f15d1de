# Stand-ins for nixpkgs' option types. Each can check one value, and merge several.
lib:
let
  inherit (builtins)
    all
    head
    isAttrs
    isString
    ;

  conflict = path: throw "The option `${builtins.concatStringsSep "." path}' is defined multiple times.";

  # Several definitions have to be equal.
  scalar = check: {
    inherit check;
    merge = path: values: if all (value: value == head values) values then head values else conflict path;
  };
in
rec {
  bool = scalar builtins.isBool;
  number = scalar (value: builtins.isInt value || builtins.isFloat value);
  ints.positive = scalar (value: builtins.isInt value && value > 0);
  port = scalar (value: builtins.isInt value && value >= 0 && value < 65536);
  str = scalar isString;
  strMatching = pattern: scalar (value: isString value && builtins.match pattern value != null);
  enum = choices: scalar (value: builtins.elem value choices);
  path = scalar (
    value: builtins.isPath value || lib.isDerivation value || isString value && lib.hasPrefix "/" value
  );

  package = {
    check = lib.isDerivation;
    merge = path: values: if builtins.length values == 1 then head values else conflict path;
  };

  lines = {
    check = isString;
    merge = _: builtins.concatStringsSep "\n";
  };

  listOf = type: {
    check = builtins.isList;
    merge = path: lists: map (item: lib.mergeValues path type [ item ]) (builtins.concatLists lists);
  };

  attrsOf = type: {
    check = isAttrs;
    getSubOptions = type.getSubOptions or (_: { });
    merge =
      path: sets:
      builtins.mapAttrs (name: lib.mergeValues (path ++ [ name ]) type) (
        lib.filterAttrs (_: values: values != [ ]) (builtins.zipAttrsWith (_: lib.winningValues) sets)
      );
  };

  oneOf = types: {
    check = value: builtins.any (type: type.check value) types;
    merge =
      path: values:
      let
        fitting = builtins.filter (type: all type.check values) types;
      in
      if fitting == [ ] then conflict path else (head fitting).merge path values;
  };
  either =
    first: second:
    oneOf [
      first
      second
    ];
  nullOr = either (enum [ null ]);

  coercedTo = from: convert: to: {
    check = value: from.check value || to.check value;
    merge = path: values: to.merge path (map (value: if from.check value then convert value else value) values);
  };

  submodule = module: {
    check = value: isAttrs value || builtins.isFunction value;
    getSubOptions = _: (lib.evalModules { modules = [ module ]; }).options;
    merge =
      prefix: values:
      (lib.evalModules {
        inherit prefix;
        modules = [ module ] ++ map (value: if isAttrs value then { config = value; } else value) values;
      }).config;
  };
}
