# Runs the formula's own test block against a built mcpx, with stand-ins for the little of Homebrew
# that it uses, and then the release script on a copy. Usage: ruby tests/service/formula.rb MCPX
require "digest"
require "pathname"
require "tmpdir"

ROOT = Pathname(__dir__)/"../.."

# Homebrew's ENV takes paths.
ENV.singleton_class.prepend(Module.new { define_method(:[]=) { |name, value| super(name, value.to_s) } })

class Formula
  class << self
    attr_reader :test_block, :stanzas

    %i[desc license head url sha256 depends_on service].each do |stanza|
      define_method(stanza) { |value = nil, **| (@stanzas ||= {})[stanza] = value }
    end

    def test(&block) = @test_block = block
  end

  attr_accessor :bin, :testpath

  def system(*words) = super(*words.map(&:to_s), exception: true)

  def shell_output(command) = `#{command}`

  def assert_equal(expected, actual) = expected == actual || abort("expected #{expected.inspect}, got #{actual.inspect}")
end

Dir.mktmpdir(nil, "/tmp") do |dir|
  scratch = Pathname(dir)
  ENV.replace("PATH" => ENV.fetch("PATH"), "HOME" => dir, "XDG_RUNTIME_DIR" => dir)
  formula, archive = scratch/"mcpx.rb", scratch/"source.tar"
  formula.write((ROOT/"homebrew/mcpx.rb").read)
  system("tar", "-cf", archive.to_s, "-C", ROOT.to_s, "Cargo.lock", exception: true)
  2.times { system((ROOT/"homebrew/release").to_s, "file://#{archive}", formula.to_s, exception: true) }
  load formula.to_s

  installed = Mcpx.new
  installed.bin = Pathname(ARGV.fetch(0)).expand_path.dirname
  installed.testpath = scratch
  installed.assert_equal [Digest::SHA256.file(archive).hexdigest, 1], [Mcpx.stanzas[:sha256], formula.read.scan("sha256").size]
  installed.instance_eval(&Mcpx.test_block)
end
