# A stand-in for nixpkgs' module system. Like the real one, it refuses an option that is declared twice,
# a value of the wrong type, and a definition of an undeclared option, even under `mkIf false`.
lib:
let
  inherit (builtins)
    attrNames
    catAttrs
    concatMap
    filter
    isFunction
    mapAttrs
    ;

  kindOf = value: value._type or null;
  isOption = value: kindOf value == "option";
  show = builtins.concatStringsSep ".";

  # Every module that these import, once for each key.
  collect =
    arguments: modules:
    let
      load =
        defaultKey: module:
        let
          isFile = builtins.isPath module || builtins.isString module;
          loaded = if isFile then import module else module;
          body = if isFunction loaded then loaded arguments else loaded;
          shorthand = removeAttrs body [
            "_file"
            "imports"
            "key"
          ];
        in
        {
          key = body.key or (if isFile then toString module else defaultKey);
          imports = body.imports or [ ];
          options = body.options or { };
          config = body.config or (if body ? options then { } else shorthand);
        };
      loadAll =
        parent: list:
        builtins.genList (at: load "${parent}:${toString at}" (builtins.elemAt list at)) (
          builtins.length list
        );
    in
    builtins.genericClosure {
      startSet = loadAll "" modules;
      operator = module: loadAll module.key module.imports;
    };

  joinDeclarations =
    path: trees:
    if builtins.length trees == 1 then
      builtins.head trees
    else if builtins.any isOption trees then
      throw "The option `${show path}' is already declared."
    else
      builtins.zipAttrsWith (name: joinDeclarations (path ++ [ name ])) trees;

  # Moves `mkIf` and its like from a set to the set's members. It looks at no condition.
  pushDown =
    definition:
    if kindOf definition == "merge" then
      concatMap pushDown definition.contents
    else if kindOf definition != null then
      map (mapAttrs (_: content: definition // { inherit content; })) (pushDown definition.content)
    else
      [ definition ];

  undeclared =
    path: options: definitions:
    let
      sets = concatMap pushDown definitions;
      below =
        name:
        if options ? ${name} then
          undeclared (path ++ [ name ]) options.${name} (catAttrs name sets)
        else
          [ (show (path ++ [ name ])) ];
    in
    if isOption options then [ ] else concatMap below (attrNames (builtins.zipAttrsWith (_: _: null) sets));

  # The values in a definition whose conditions hold, each with its priority and its place in the order.
  unwrap =
    rank: definition:
    {
      merge = concatMap (unwrap rank) definition.contents;
      "if" = if definition.condition then unwrap rank definition.content else [ ];
      override = unwrap (rank // { inherit (definition) priority; }) definition.content;
      order = unwrap (rank // { inherit (definition) order; }) definition.content;
    }
    .${toString (kindOf definition)} or [ (rank // { value = definition; }) ];

  winningValues =
    definitions:
    let
      ranked = concatMap (unwrap {
        priority = 100;
        order = 1000;
      }) definitions;
      best = builtins.head (builtins.sort builtins.lessThan (catAttrs "priority" ranked));
      winners = filter (each: each.priority == best) ranked;
    in
    catAttrs "value" (builtins.sort (a: b: a.order < b.order) winners);

  mergeValues =
    path: type: values:
    if values == [ ] then
      throw "The option `${show path}' has no value."
    else if builtins.all type.check values then
      type.merge path values
    else
      throw "A definition for option `${show path}' is not of type.";

  evaluate =
    path: options: definitions:
    if isOption options then
      mergeValues path options.type (
        winningValues (definitions ++ (if options ? default then [ (mkOverride 1500 options.default) ] else [ ]))
      )
    else
      mapAttrs (
        name: below: evaluate (path ++ [ name ]) below (catAttrs name (concatMap pushDown definitions))
      ) options;

  mkOption = option: option // { _type = "option"; };
  mkOverride = priority: content: {
    _type = "override";
    inherit priority content;
  };
in
{
  inherit mkOption winningValues mergeValues;

  mkEnableOption =
    _:
    mkOption {
      type = lib.types.bool;
      default = false;
    };
  mkDefault = mkOverride 1000;
  mkForce = mkOverride 50;
  mkAfter = content: {
    _type = "order";
    order = 1500;
    inherit content;
  };
  mkIf = condition: content: {
    _type = "if";
    inherit condition content;
  };
  mkMerge = contents: {
    _type = "merge";
    inherit contents;
  };

  evalModules =
    {
      modules,
      specialArgs ? { },
      prefix ? [ ],
    }:
    let
      all = collect ({ inherit lib options config; } // specialArgs) modules;
      options = joinDeclarations prefix (catAttrs "options" all);
      config = evaluate prefix options (catAttrs "config" all);
      faults = undeclared prefix options (catAttrs "config" all);
    in
    {
      inherit options;
      config = if faults == [ ] then config else throw "The option `${builtins.head faults}' does not exist.";
    };
}
