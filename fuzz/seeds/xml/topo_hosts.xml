<!-- DEVICE=0:1:0.0 NCCL_P2P_DISABLE=0 -->
<system version="1"><cpu host_hash="0xa" numaid="0" arch="arm64">
<pci busid="0:1:0.0" class="0x03"><gpu dev="0" sm="100" rank="0" gdr="1"><nvlink target="f:f:f.f" count="2" tclass="0x068000"/><c2c bw="44712" count="5"/></gpu></pci>
<pci busid="0:2:0.0" class="0x02"><nic><net dev="0" speed="400000" gdr="1"/></nic></pci>
</cpu><cpu host_hash="0xb" numaid="0" arch="ppc64">
<pci busid="0:1:0.0" class="0x03"><gpu dev="0" sm="100" rank="1"><nvlink target="f:f:f.f" count="2" tclass="0x068000"/><nvlink target="0:0:0.0" count="3" tclass="0x068001"/></gpu></pci>
</cpu></system>
