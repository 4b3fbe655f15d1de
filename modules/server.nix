# The options of one server, and the entry of `mcpServers` that they make.
{ lib, pkgs }:
let
  inherit (lib) mkOption types;
  secretPaths = import ./secret-paths.nix { inherit lib pkgs; };

  optional =
    type: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit description;
    };

  word = types.coercedTo types.path (path: "${path}") types.str;
  words = types.either types.str (types.listOf types.str);
  scalarOr =
    type:
    types.oneOf [
      types.bool
      types.number
      type
    ];

  # A derivation with no main program is itself the program, as that of `writeShellScript` is.
  program = types.coercedTo types.path (
    path: if path ? meta.mainProgram then lib.getExe path else "${path}"
  ) types.str;

  fromFile = types.submodule {
    options.file = mkOption {
      # A string, since a path would be copied into the store.
      type = types.str;
      description = "A file that holds the value. It is read each time that the server starts.";
    };
  };

  oauthOptions = {
    clientId = optional types.str "A client that was registered beforehand.";
    clientSecret = optional types.str "Its secret. Write it as `\${NAME}` or `\${file:PATH}`.";
    clientMetadataUrl = optional types.str "The address of a client ID metadata document.";
    issuer = optional types.str "The only authorization server to log in at.";
    scopes = optional words "The scopes to ask for.";
    scope = optional words "Another name for `scopes`.";
    grant = optional types.str "`authorization_code`, `client_credentials` or `jwt_bearer`.";
    callbackPort = optional types.port "The port of the redirect to 127.0.0.1.";
    redirectUri = optional types.str "The redirect address that is registered for the client.";
    resource = optional (types.either types.bool types.str) "The `resource` parameter, or `false` for none.";
    authorizationParams = optional (types.attrsOf types.str) "Further parameters for the address at which a user logs in.";
    authServerMetadataUrl = optional types.str "The issuer's metadata. The name that it gives itself is then accepted.";
    authorizationUrl = optional types.str "Where a user logs in, for an issuer without metadata.";
    tokenUrl = optional types.str "Its token endpoint.";
    account = optional types.str "A name that gives this entry a login of its own.";
    privateKey = optional types.str "The client's key, for `client_credentials`. Write it as `\${file:PATH}`.";
    assertion = optional types.str "The JWT for `jwt_bearer`. Write it as `$file:PATH` or `$cmd:COMMAND`.";
    identityProvider = optional (types.attrsOf types.str) "The `issuer`, `tokenUrl`, `clientId` and `clientSecret` with which to exchange an ID token.";
  };

  options = {
    enable = mkOption {
      type = types.bool;
      default = true;
      description = "Whether to put this server in the config.";
    };
    package = optional types.package "A package whose main program is the `command`.";
    command = optional program "The program to start: a package, a path, or a name to look up on the caller's PATH and then in `extraPackages`.";
    args = mkOption {
      type = types.listOf (scalarOr word);
      default = [ ];
      description = "Its arguments.";
    };
    env = mkOption {
      type = types.attrsOf (scalarOr (types.either types.str fromFile));
      default = { };
      example.TOKEN.file = "/run/secrets/token";
      description = "Its variables. These are in the Nix store, so give a secret as a `file`, or as `\${NAME}`.";
    };
    envFile = optional types.str "A file of NAME=value lines to add to its variables.";
    cwd = optional types.str "The directory to start it in; by default the home directory.";
    wasm = optional word "A WebAssembly component, or a WASI command that speaks MCP.";
    wit = optional word "The WIT file or folder whose comments describe that component.";
    memoryLimit = optional types.ints.positive "The most memory that it may take, in MiB.";
    url = optional types.str "The address of a streamable HTTP server.";
    httpUrl = optional types.str "Another name for `url`.";
    serverUrl = optional types.str "Another name for `url`.";
    headers = mkOption {
      type = types.attrsOf (scalarOr types.str);
      default = { };
      description = "Headers for each request. Write a secret as `\${NAME}` or `\${file:PATH}`.";
    };
    oauth = optional (types.either types.bool (
      types.submodule { options = oauthOptions; }
    )) "How to log in to it. Most servers need none of this.";
    type = optional types.str "The transport, where it cannot be told from the rest.";
    transport = optional types.str "Another name for `type`.";
    description = optional types.str "What the server is for. It is listed and searched.";
    disabled = optional types.bool "Whether it is switched off. It then still hides a server of the same name in an outer file.";
    enabled = optional types.bool "The opposite of `disabled`.";
    tools = optional words "The only tools to offer, as names or globs.";
    includeTools = optional words "Another name for `tools`.";
    excludeTools = optional words "Tools that can be neither seen nor called, as names or globs.";
    disabledTools = optional words "Another name for `excludeTools`.";
    sandbox = optional (import ./sandbox.nix { inherit lib; }) "What its process may reach. This sets `mcpx.sandbox`.";
    mcpx = mkOption {
      inherit (pkgs.formats.json { }) type;
      default = { };
      example.excludeTools = [ "delete_*" ];
      description = "mcpx's own options for this server.";
    };
  };

  # An empty list of `tools` means that none is offered, so only a value equal to the default is left out.
  withoutDefaults = declared: lib.filterAttrs (key: value: value != declared.${key}.default);

  withEnvFile =
    block:
    if lib.isString (block.envFile or null) then
      block // { envFile = secretPaths.toConfigPath block.envFile; }
    else
      block;

  toEntry =
    server:
    withoutDefaults options (
      removeAttrs (withEnvFile server) [
        "enable"
        "package"
        "sandbox"
      ]
      // {
        env = lib.mapAttrs (
          _: value: if lib.isAttrs value then secretPaths.toLookup value.file else value
        ) server.env;
        oauth =
          if lib.isAttrs server.oauth then withoutDefaults oauthOptions server.oauth else server.oauth;
        mcpx = withEnvFile server.mcpx;
      }
    );
in
{
  inherit options oauthOptions;

  type = types.submodule (
    { config, ... }:
    {
      inherit options;
      config.command = lib.mkIf (config.package != null) (lib.getExe config.package);
      config.mcpx = lib.mkIf (config.sandbox != null) { inherit (config) sandbox; };
    }
  );

  toEntries = servers: lib.mapAttrs (_: toEntry) (lib.filterAttrs (_: server: server.enable) servers);
}
