// The command-palette entry that chooses a daemon. opencode v1 calls `tui`, and v2 calls `setup`.

import type { TuiPluginModule } from "@opencode-ai/plugin/tui";
import type { Plugin } from "@opencode/plugin/tui";

import { Daemons, errorMessage } from "./core/daemons.ts";

const ID = "mcpx.daemon";
const TITLE = "Choose the mcpx daemon";
const GROUP = "mcpx";

/** The menu value that selects the default daemon. It is empty because no daemon has an empty name. */
const DEFAULT = "";

const load = (directory: string, options: Record<string, unknown> = {}) =>
  new Daemons({ directory, env: process.env, options, warn() {} }).load();

async function menu(daemons: Daemons) {
  const row = async (name: string) => ({ title: name, value: name, description: await daemons.describe(name) });
  const options = [...(await Promise.all(daemons.names.map(row))), { title: "Forget the choice", value: DEFAULT }];
  return { title: TITLE, options, current: daemons.chosen };
}

function choose(daemons: Daemons, name: string) {
  try {
    return { variant: "success", message: name === DEFAULT ? daemons.forget() : daemons.select(name) } as const;
  } catch (cause) {
    return { variant: "error", message: errorMessage(cause) } as const;
  }
}

export default {
  id: "mcpx",
  async tui({ keymap, state, ui }, options) {
    const here = () => load(state.path.directory || process.cwd(), options);
    if ((await here()).names.length < 2) return;
    async function run() {
      const daemons = await here();
      const shown = await menu(daemons);
      const onSelect = ({ value }: { value: string }) => {
        ui.dialog.clear();
        ui.toast(choose(daemons, value));
      };
      ui.dialog.replace(() => ui.DialogSelect({ ...shown, onSelect }));
    }
    keymap.registerLayer({ commands: [{ name: ID, title: TITLE, category: GROUP, namespace: "palette", run }] });
  },
  async setup(context) {
    const { keymap, ui } = context;
    const here = () => load(context.location?.directory ?? process.cwd(), context.options);
    if ((await here()).names.length < 2) return;
    async function run() {
      const daemons = await here();
      const name = await ui.dialog.select(await menu(daemons));
      if (name !== undefined) ui.toast.show(choose(daemons, name));
    }
    // A keymap layer must be created inside a component, and is removed with that component.
    const render = () => {
      keymap.layer(() => ({ mode: "global", commands: [{ id: ID, title: TITLE, group: GROUP, palette: true, run }] }));
      return null;
    };
    return ui.slot({ append: "app", render });
  },
} satisfies TuiPluginModule & Plugin.Definition;
